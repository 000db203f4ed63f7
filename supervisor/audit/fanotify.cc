#include "supervisor/audit/fanotify.h"

#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "common/error.h"
#include "sandbox/mount_table.h"
#include "supervisor/audit/lookup.h"

namespace stockade {
namespace {

using namespace std::chrono_literals;

constexpr size_t kDangerousBacklog = 4096;  // The kernel queues 16,384.
constexpr size_t kEventsBetweenLooks = 256;

bool is_read_only(int fd) {
  struct statvfs mount{};
  return fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

use::Bits use_in(const fanotify_event_metadata& event) {
  const use::Bits bits = (event.mask & FAN_CLOSE_WRITE ? use::kWrite : 0) |
                         (event.mask & FAN_CLOSE_NOWRITE ? use::kRead : 0) |
                         (event.mask & FAN_OPEN_EXEC ? use::kExec | use::kRead : 0);
  if (bits != 0) return bits;
  return (event.mask & FAN_ONDIR) || is_read_only(event.fd) ? use::kRead : use::kOpen;
}

}  // namespace

Fanotify::Fanotify(EventLoop& loop, AuditLog& log, Processes& processes,
                   std::function<void(bool)> hold, EventLoop::Callback on_activity)
    : loop_(loop),
      log_(log),
      processes_(processes),
      hold_(std::move(hold)),
      on_activity_(std::move(on_activity)),
      group_(check(fanotify_init(FAN_CLASS_NOTIF | FAN_UNLIMITED_MARKS | FAN_CLOEXEC | FAN_NONBLOCK,
                                 O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                   "use fanotify")),
      timer_(loop) {}

void Fanotify::watch(int root, pid_t init) {
  own_descriptors_ = open_at(AT_FDCWD, "/proc/self/fd", O_PATH);
  root_ = duplicate(root);
  mounts_ = open_at(AT_FDCWD, format("/proc/{}/ns/mnt", init), O_RDONLY);
  for (const MountEntry& mount :
       parse_mount_table(read_file(AT_FDCWD, format("/proc/{}/mountinfo", init)))) {
    if (mount.type == "devtmpfs" || mount.type == "devpts") continue;  // Devices cause no events.
    const Fd point = open_in_root(root, mount.point);
    if (!point && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
      continue;  // It is buried.
    // Only a close tells whether a file was open for writing, and each event costs the task.
    const uint64_t events =
        FAN_OPEN | FAN_OPEN_EXEC | FAN_ONDIR | (is_read_only(point.get()) ? 0 : FAN_CLOSE);
    if (fanotify_mark(group_.get(), FAN_MARK_ADD | FAN_MARK_MOUNT, events, own_descriptors_.get(),
                      std::to_string(point.get()).c_str()) < 0)
      log_.lose(Error::from_errno(errno, "watch " + mount.point).what(), 0);
  }
  tend();
}

// Waking the supervisor for each event would cost the task more than its opens do, so a busy task
// is read by the clock. The loop is woken by any descriptor that it knows of.
void Fanotify::tend() {
  watch_.reset();
  if (drain()) return timer_.after(5ms, [this] { tend(); });
  watch_ = std::make_unique<Watch>(loop_, group_.get());
  watch_->when_readable([this] {
    on_activity_();
    tend();
  });
}

size_t Fanotify::backlog() const {
  int bytes = 0;
  check(ioctl(group_.get(), FIONREAD, &bytes), "look at fanotify's queue");
  return bytes / sizeof(fanotify_event_metadata);
}

bool Fanotify::drain() {
  const size_t due = mounts_ ? backlog() : 0;
  bool is_holding = false;
  for (size_t taken = 0; taken < due; ++taken) {
    if (due > kEventsBetweenLooks && taken % kEventsBetweenLooks == 0 && !is_holding &&
        backlog() > kDangerousBacklog)
      hold_(is_holding = true);
    take_one();
  }
  if (is_holding) {
    for (size_t left = backlog(); left > 0; --left) take_one();
    hold_(false);
  }
  return due > 0;
}

// One to a read: the kernel drops an event whose file it cannot open, and says so only of the
// first.
void Fanotify::take_one() {
  fanotify_event_metadata event{};
  if (read(group_.get(), &event, sizeof event) < 0) {
    const bool is_of_dead_process = errno == ESRCH || errno == ENOENT;
    if (!is_of_dead_process) log_.lose(Error::from_errno(errno, "read an event").what());
    return;
  }
  const Fd file(event.fd);
  if (event.mask & FAN_Q_OVERFLOW)
    return log_.lose("the kernel's queue of opened files overflowed");
  record(event);
}

void Fanotify::record(const fanotify_event_metadata& event) {
  const Processes::Known process = processes_.find(event.pid);
  if (process.is_outsider) return;
  std::array<char, PATH_MAX> link;
  const ssize_t size = readlinkat(own_descriptors_.get(), std::to_string(event.fd).c_str(),
                                  link.data(), link.size());
  if (size < 0) return log_.lose("a file's path was too long to be had");
  std::string path(link.data(), size);
  if (path.ends_with(kNameless) && !open_in_root(root_.get(), path))
    path.resize(path.size() - kNameless.size());
  log_.file(std::move(path), use_in(event), process.pid);
}

void Fanotify::stop() {
  timer_.cancel();
  watch_.reset();
  root_.close();
  mounts_.close();
}

}  // namespace stockade
