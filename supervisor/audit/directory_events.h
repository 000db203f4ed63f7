#pragma once

#include <sys/inotify.h>

#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "supervisor/audit/process_table.h"

namespace stockade::supervisor {

// A kernel queue of events on watched directories and files. A directory's watch covers only its
// direct entries. Masks are inotify's, even if fanotify is behind it. The task never waits for it.
class DirectoryEvents {
 public:
  struct Event {
    int watch = -1;
    uint32_t mask = 0;
    uint32_t cookie = 0;  // The same in both halves of a rename.
    std::string name;     // Empty if the event is about the watched file or directory itself.
    Actor actor;
  };

  static constexpr uint32_t kNameChanges = IN_CREATE | IN_DELETE | IN_MOVE;

  // Returns whether add() failed with `error` because it cannot watch that file system.
  static bool means_unsupported(int error) {
    return error == EOPNOTSUPP || error == EXDEV || error == ENODEV;
  }

  // Inotify works on any file system and for any user, but names no process. With `charged_user`,
  // which needs root, the queue counts against that user's limits, so that tasks cannot use up
  // those of root's daemons.
  static std::unique_ptr<DirectoryEvents> inotify(std::optional<uid_t> charged_user);
  // Fanotify names the process, but needs root and a file system with file handles, which an
  // overlay lacks.
  static std::unique_ptr<DirectoryEvents> fanotify(ProcessTable& processes);

  explicit DirectoryEvents(Fd queue) : queue_(std::move(queue)) {}
  virtual ~DirectoryEvents() = default;

  int fd() const { return queue_.get(); }
  virtual bool names_processes() const = 0;
  // Adds `mask` to the events that are watched on `file`, and returns the watch. An inode has one
  // watch, whatever its path. With `replaces`, inotify drops the earlier mask. Throws on failure.
  virtual int add(int file, uint32_t mask, bool replaces) = 0;
  virtual void remove(int watch) = 0;
  // Appends what is queued now, and no more, so that a busy task cannot keep the caller here.
  virtual void read(std::vector<Event>& events) = 0;

 private:
  Fd queue_;
};

}  // namespace stockade::supervisor
