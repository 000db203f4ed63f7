#include "supervisor/audit/fanotify.h"

#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.h"
#include "base/path.h"
#include "sandbox/mount_table.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {
namespace {

bool is_read_only(int fd) {
  struct statvfs mount{};
  return fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

store::use::Bits use_of_open(const fanotify_event_metadata& event) {
  const store::use::Bits bits =
      (event.mask & FAN_CLOSE_WRITE ? store::use::kWrite : 0) |
      (event.mask & FAN_CLOSE_NOWRITE ? store::use::kRead : 0) |
      (event.mask & FAN_OPEN_EXEC ? store::use::kExec | store::use::kRead : 0);
  if (bits != 0) return bits;
  return (event.mask & FAN_ONDIR) || is_read_only(event.fd) ? store::use::kRead : store::use::kOpen;
}

// Opening a file in /proc/PID fails with one of these once the process has ended.
bool means_process_ended(int error) {
  return error == ESRCH || error == ENOENT || error == EINVAL || error == ENXIO;
}

}  // namespace

Fanotify::Fanotify(AuditLog& log, ProcessTable& processes)
    : log_(log),
      processes_(processes),
      group_(check(fanotify_init(FAN_CLASS_NOTIF | FAN_UNLIMITED_MARKS | FAN_CLOEXEC | FAN_NONBLOCK,
                                 O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                   "use fanotify")) {}

void Fanotify::watch(int root, pid_t init) {
  own_descriptors_ = open_at(AT_FDCWD, "/proc/self/fd", O_PATH);
  root_ = duplicate(root);
  mount_namespace_ = open_at(AT_FDCWD, format("/proc/{}/ns/mnt", init), O_RDONLY);
  for (const sandbox::MountEntry& mount :
       sandbox::parse_mount_table(read_file(AT_FDCWD, format("/proc/{}/mountinfo", init)))) {
    if (mount.type == "devtmpfs" || mount.type == "devpts") continue;  // Devices cause no events.
    const Fd point = open_in_root(root, mount.point);
    if (!point && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
      continue;  // Another mount covers it.
    watch_mount(point.get(), mount.point);
  }
}

// Only a close says whether a file was open for writing. Each event slows the task, so closes are
// not watched on a read-only mount.
void Fanotify::watch_mount(int mount, const std::string& path) {
  const uint64_t events =
      FAN_OPEN | FAN_OPEN_EXEC | FAN_ONDIR | (is_read_only(mount) ? 0 : FAN_CLOSE);
  if (fanotify_mark(group_.get(), FAN_MARK_ADD | FAN_MARK_MOUNT, events, own_descriptors_.get(),
                    std::to_string(mount).c_str()) < 0)
    log_.record_loss(Error::from_errno(errno, "watch " + path).what(), 0);
}

size_t Fanotify::backlog() const {
  int bytes = 0;
  check(ioctl(group_.get(), FIONREAD, &bytes), "look at fanotify's queue");
  return bytes / sizeof(fanotify_event_metadata);
}

// Reads one event at a time: the kernel drops an event whose file it cannot open, and reports that
// only for the first event of a read.
void Fanotify::read_one(std::vector<FileEvent>& opens) {
  fanotify_event_metadata event{};
  if (read(group_.get(), &event, sizeof event) < 0) {
    if (!means_process_ended(errno))
      log_.record_loss(Error::from_errno(errno, "read an event").what());
    return;
  }
  const Fd file(event.fd);
  if (event.mask & FAN_Q_OVERFLOW)
    return log_.record_loss("the kernel's queue of opened files overflowed");
  const ProcessTable::ProcessInfo process = processes_.find(event.pid);
  if (process.is_external) return;
  if (std::optional<FileEvent> open = event_for(event.fd, use_of_open(event), process.pid))
    opens.push_back(std::move(*open));
}

std::optional<FileEvent> Fanotify::event_for(int file, store::use::Bits bits, TaskPid pid) {
  std::array<char, PATH_MAX> link;
  const ssize_t size =
      readlinkat(own_descriptors_.get(), std::to_string(file).c_str(), link.data(), link.size());
  if (size < 0) {
    log_.record_loss("a file's path was too long to be had");
    return std::nullopt;
  }
  std::string path(link.data(), size);
  if (path.ends_with(kDeletedSuffix) && !open_in_root(root_.get(), path)) {
    path.resize(path.size() - kDeletedSuffix.size());
    const bool never_had_name = base_name(path) == format("#{}", status_of(file).st_ino);
    if (!never_had_name && !open_in_root(root_.get(), path)) bits |= store::use::kDelete;
  }
  return FileEvent{std::move(path), bits, {.pid = pid}};
}

std::optional<FileEvent> Fanotify::ignore(pid_t thread, int fd) {
  const std::string link = format("/proc/{}/fd/{}", thread, fd);
  const Fd file(open(link.c_str(), O_PATH | O_CLOEXEC));
  struct stat access{};  // The link's own mode says how the file was opened.
  if (!file || !S_ISREG(status_of(file.get()).st_mode) || lstat(link.c_str(), &access) < 0 ||
      fanotify_mark(
          group_.get(), FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY,
          FAN_OPEN | FAN_CLOSE, own_descriptors_.get(), std::to_string(file.get()).c_str()) < 0)
    return std::nullopt;
  std::optional<FileEvent> event =
      event_for(file.get(), access.st_mode & S_IWUSR ? store::use::kWrite : store::use::kRead,
                processes_.find(thread).pid);
  if (event) event->bits &= ~store::use::kDelete;
  return event;
}

void Fanotify::stop() {
  root_.close();
  mount_namespace_.close();
}

}  // namespace stockade::supervisor
