#include "supervisor/audit/directory_events.h"

#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.h"

namespace stockade::supervisor {
namespace {

using QueueBuffer = std::array<char, 32768>;

size_t queued_bytes(int queue) {
  int bytes = 0;
  check(ioctl(queue, FIONREAD, &bytes), "look at the queue of file events");
  return bytes;
}

std::string_view read_queue(int queue, QueueBuffer& buffer) {
  const ssize_t size = ::read(queue, buffer.data(), buffer.size());
  if (size < 0 && errno == EAGAIN) return {};
  return {buffer.data(), static_cast<size_t>(check(size, "read file events"))};
}

template <typename Header>
Header header_of(std::string_view bytes) {
  Header header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

std::string up_to_nul(std::string_view bytes) {
  return std::string(bytes.substr(0, bytes.find('\0')));
}

Fd open_inotify(std::optional<uid_t> charged_user) {
  int death_signal = 0;  // seteuid() clears this signal.
  if (charged_user) {
    check(prctl(PR_GET_PDEATHSIG, &death_signal), "read the parent's death signal");
    check(seteuid(*charged_user), "take on the task's id");
  }
  const int queue = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  const int error = errno;
  Fd owned(queue);
  if (charged_user) {
    check(seteuid(0), "become root again");
    check(prctl(PR_SET_PDEATHSIG, death_signal), "restore the parent's death signal");
  }
  if (!owned) throw Error::from_errno(error, "use inotify");
  return owned;
}

class InotifyEvents : public DirectoryEvents {
 public:
  using DirectoryEvents::DirectoryEvents;

  bool names_processes() const override { return false; }

  int add(int file, uint32_t mask, bool replaces) override {
    return check(inotify_add_watch(fd(), proc_path(file).c_str(),
                                   mask | IN_EXCL_UNLINK | (replaces ? 0 : IN_MASK_ADD)),
                 "watch a directory");
  }

  // It fails only if the kernel has removed the watch already.
  void remove(int watch) override { inotify_rm_watch(fd(), watch); }

  void read(std::vector<Event>& events) override {
    QueueBuffer buffer;
    for (size_t due = queued_bytes(fd()); due > 0;) {
      std::string_view bytes = read_queue(fd(), buffer);
      due -= bytes.empty() ? due : std::min(due, bytes.size());
      while (!bytes.empty()) {
        const auto event = header_of<inotify_event>(bytes);
        events.push_back(
            {event.wd, event.mask, event.cookie, up_to_nul(bytes.substr(sizeof event, event.len))});
        bytes.remove_prefix(sizeof event + event.len);
      }
    }
  }
};

class FanotifyEvents : public DirectoryEvents {
 public:
  FanotifyEvents(Fd queue, ProcessTable& processes)
      : DirectoryEvents(std::move(queue)), processes_(processes) {}

  bool names_processes() const override { return true; }

  int add(int file, uint32_t mask, bool /*replaces*/) override {
    static_assert(FAN_CREATE == IN_CREATE && FAN_DELETE == IN_DELETE && FAN_MODIFY == IN_MODIFY &&
                  FAN_ONDIR == IN_ISDIR && FAN_Q_OVERFLOW == IN_Q_OVERFLOW);
    uint64_t events = mask & (IN_CREATE | IN_DELETE | IN_MODIFY);
    if (mask & IN_MOVE) events |= FAN_RENAME | FAN_ONDIR | FAN_EVENT_ON_CHILD;
    check(fanotify_mark(fd(), FAN_MARK_ADD, events, AT_FDCWD, proc_path(file).c_str()),
          "watch a directory");
    const auto [entry, is_new] = watches_.try_emplace(identifier_of(file), next_watch_);
    if (is_new) identifiers_[next_watch_++] = entry->first;
    return entry->second;
  }

  // The kernel keeps the mark until its inode is freed. Until then, read() drops its events.
  void remove(int watch) override {
    if (const auto entry = identifiers_.extract(watch)) watches_.erase(entry.mapped());
  }

  void read(std::vector<Event>& events) override {
    QueueBuffer buffer;
    for (size_t due = queued_bytes(fd()) / sizeof(fanotify_event_metadata); due > 0;) {
      std::string_view bytes = read_queue(fd(), buffer);
      if (bytes.empty()) return;
      std::map<pid_t, Actor> actors;
      for (; !bytes.empty(); due -= std::min<size_t>(due, 1)) {
        const auto event = header_of<fanotify_event_metadata>(bytes);
        if (!actors.contains(event.pid)) actors[event.pid] = processes_.identify(event.pid);
        append_events(event, bytes.substr(0, event.event_len).substr(event.metadata_len),
                      actors[event.pid], events);
        bytes.remove_prefix(event.event_len);
      }
    }
  }

 private:
  // Returns the file system's id and the file's handle, laid out as in an event.
  static std::string identifier_of(int file) {
    struct statfs system{};
    check(fstatfs(file, &system), "identify a file system");
    alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
    auto* handle = reinterpret_cast<file_handle*>(room.data());
    handle->handle_bytes = MAX_HANDLE_SZ;
    int mount = 0;
    check(name_to_handle_at(file, "", handle, &mount, AT_EMPTY_PATH), "identify a directory");
    return std::string(reinterpret_cast<const char*>(&system.f_fsid), sizeof system.f_fsid)
        .append(room.data(), sizeof(file_handle) + handle->handle_bytes);
  }

  void append_events(const fanotify_event_metadata& event, std::string_view records,
                     const Actor& actor, std::vector<Event>& events) {
    if (event.mask & FAN_Q_OVERFLOW) return events.push_back({.mask = IN_Q_OVERFLOW});
    ++cookie_;
    while (!records.empty()) {
      const auto header = header_of<fanotify_event_info_header>(records);
      const std::string_view body = records.substr(0, header.len).substr(sizeof header);
      records.remove_prefix(header.len);
      const size_t size =
          sizeof(fsid_t) + sizeof(file_handle) + header_of<uint32_t>(body.substr(sizeof(fsid_t)));
      const auto watch = watches_.find(std::string(body.substr(0, size)));
      if (watch == watches_.end()) continue;
      uint32_t mask = event.mask & (IN_CREATE | IN_DELETE | IN_MODIFY | IN_ISDIR);
      if (header.info_type == FAN_EVENT_INFO_TYPE_OLD_DFID_NAME) mask |= IN_MOVED_FROM;
      if (header.info_type == FAN_EVENT_INFO_TYPE_NEW_DFID_NAME) mask |= IN_MOVED_TO;
      const bool is_named = header.info_type != FAN_EVENT_INFO_TYPE_FID;
      events.push_back(
          {watch->second, mask, cookie_, is_named ? up_to_nul(body.substr(size)) : "", actor});
    }
  }

  ProcessTable& processes_;
  std::unordered_map<std::string, int> watches_;
  std::unordered_map<int, std::string> identifiers_;
  int next_watch_ = 1;
  uint32_t cookie_ = 0;
};

}  // namespace

std::unique_ptr<DirectoryEvents> DirectoryEvents::inotify(std::optional<uid_t> charged_user) {
  return std::make_unique<InotifyEvents>(open_inotify(charged_user));
}

std::unique_ptr<DirectoryEvents> DirectoryEvents::fanotify(ProcessTable& processes) {
  constexpr unsigned kFlags = FAN_CLASS_NOTIF | FAN_REPORT_DFID_NAME | FAN_REPORT_FID |
                              FAN_UNLIMITED_MARKS | FAN_CLOEXEC | FAN_NONBLOCK;
  return std::make_unique<FanotifyEvents>(
      Fd(check(fanotify_init(kFlags, O_RDONLY), "use fanotify")), processes);
}

}  // namespace stockade::supervisor
