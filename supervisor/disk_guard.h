#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/event_loop.h"
#include "base/os/fd.h"
#include "store/result.h"
#include "supervisor/background_job.h"

namespace stockade::supervisor {

// Stops a task that is about to fill the disk of the state directory, by bytes or by inodes, and
// notices a task that has met its own --disk limit. The kernel has no alarm for either, so the
// guard polls, as seldom as is safe. Other tasks and the host use the same disk, so the guard
// compares the growth of the task's directory, volumes and unlinked files with what the disk has
// lost. While the loop runs, those files are walked by a BackgroundJob.
class DiskGuard {
 public:
  // `limited` is the directory of the layers if they have a limit, else -1. The task must not have
  // started: what its directory holds now does not count against it.
  DiskGuard(EventLoop& loop, int task_directory, int limited,
            std::function<void(const Error&)> on_filling);

  // Before the command starts. `proc` is the task's own /proc.
  void follow(Fd proc, std::vector<Fd> volumes);
  // Starts to poll, or starts again after pause().
  void watch();
  void pause();  // Looks once more, then stops polling while the task is idle.
  // Looks a last time. Adds a denial if the limit was met, and a warning if the disk is full.
  void conclude(store::Result& result);

  using Amounts = std::array<int64_t, 2>;  // Bytes, then inodes.
  // The size and the free space of a file system.
  struct DiskSpace {
    Amounts total;
    Amounts free;

    int64_t reserve(size_t resource) const;  // What no task may use up.
  };

 private:
  struct Walked {
    Amounts own{};
    Amounts in_volumes{};
    DiskSpace room{};
  };

  struct Sample {
    Amounts free;  // On the disk.
    Amounts used;  // By the task.
  };

  // How much free space the disk lost between two samples, and how much of that the task took.
  struct Loss {
    int64_t total = 0;
    int64_t by_task = 0;
  };

  void poll();
  void check_own_limit();
  bool needs_sample(const DiskSpace& room) const;
  Value walk() const;  // Returns a Walked, in the form of base/plain.h.
  Amounts usage_from(const Walked& walked);
  void add_sample(const Value& plain);
  // Returns the loss since the latest sample that had at least `least` more free; failing that,
  // since the sample that had the most free.
  Loss latest_loss(size_t resource, int64_t least) const;
  bool is_filling_disk(size_t resource, int64_t reserve) const;

  EventLoop& loop_;
  int directory_;
  int limited_;
  Fd proc_;
  std::vector<Fd> volumes_;
  // At the latest sample: all that the volumes held, the most that the task's work could account
  // for, and the task's own share.
  Amounts in_volumes_{};
  Amounts most_written_{};
  Amounts share_of_volumes_{};
  std::function<void(const Error&)> on_filling_;
  std::optional<Timer> timer_;
  std::vector<Sample> samples_;          // Oldest first.
  std::unique_ptr<BackgroundJob> walk_;  // While a sample is being taken.
  bool is_paused_ = false;
  bool has_blamed_ = false;
  bool met_limit_ = false;
};

// Returns a sentence that names the file system of `directory` and what it lacks, if it is as good
// as full. `directory` is in the state directory.
std::optional<std::string> describe_full_state_disk(int directory);
// Returns whether that file system has no more bytes or inodes left than its reserve.
bool is_down_to_reserve(int directory);

}  // namespace stockade::supervisor
