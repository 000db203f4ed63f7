#include "supervisor/disk_guard.h"

#include <sys/statfs.h>

#include <algorithm>

#include "common/process.h"
#include "common/tree.h"

namespace stockade {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kFastestBytesPerMs = 4 * kMiB;

struct Room {
  uint64_t total;
  uint64_t free;
};

// A file system with no inode left is as full as one with no block.
Room room_in(int directory) {
  struct statfs status{};
  check(fstatfs(directory, &status), "measure the free space");
  const auto block = static_cast<uint64_t>(status.f_bsize);
  const uint64_t blocks =
      status.f_files > 0 ? std::min(status.f_bavail, status.f_ffree * 16) : status.f_bavail;
  return {status.f_blocks * block, blocks * block};
}

uint64_t reserve_of(const Room& room) {
  return std::min(256 * kMiB, room.total / 4);
}

}  // namespace

DiskGuard::DiskGuard(EventLoop& loop, int task_directory, int limited,
                     std::function<void(const Error&)> on_filling)
    : directory_(task_directory),
      limited_(limited),
      on_filling_(std::move(on_filling)),
      timer_(loop),
      free_at_start_(room_in(task_directory).free) {}

void DiskGuard::watch() {
  const uint64_t headroom = look();
  // While it is low, each look is a walk of the task's files.
  auto delay = headroom == 0
                   ? 100ms
                   : std::max(2ms, std::chrono::milliseconds(headroom / kFastestBytesPerMs));
  if (limited_ >= 0 && !met_limit_) delay = std::min(delay, 100ms);
  timer_->after(delay, [this] { watch(); });
}

void DiskGuard::rest() {
  timer_->cancel();
  look();
}

uint64_t DiskGuard::look() {
  if (limited_ >= 0) {
    const Room own = room_in(limited_);
    met_limit_ = met_limit_ || own.free < std::min(own.total / 16, 4 * kMiB);
  }
  const Room room = room_in(directory_);
  if (room.free > reserve_of(room)) return room.free - reserve_of(room);
  if (is_to_blame(room.free)) {
    on_filling_(
        Error(format("the task was stopped: it was filling the disk of the state directory, which "
                     "has {} MiB left",
                     room.free / kMiB),
              "free some space (stockade gc), move STOCKADE_HOME, or bound the task with --disk"));
  }
  return 0;
}

// At the first look, a task that has taken most of what has gone since it began. After that, any
// that is still growing.
bool DiskGuard::is_to_blame(uint64_t free) {
  const uint64_t gone = free_at_start_ - std::min(free, free_at_start_);
  const auto size = in_child([&] { return Value(tree_size(directory_)); }).as<uint64_t>();
  if (size_when_low_) return size > *size_when_low_ + kMiB;
  size_when_low_ = size;
  return gone > kMiB && size > gone / 2;
}

void DiskGuard::conclude(Result& result) {
  timer_.reset();
  look();
  if (met_limit_)
    result.denied.push_back(
        {"budget", "disk", "the task's files reached their limit", "raise --disk"});
}

}  // namespace stockade
