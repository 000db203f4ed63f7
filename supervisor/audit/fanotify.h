#pragma once

#include <sys/fanotify.h>

#include "base/os/fd.h"
#include "supervisor/audit/process_table.h"

namespace stockade::supervisor {

// Reports each file that is opened through one of a task's mounts. It needs root.
class Fanotify {
 public:
  Fanotify(AuditLog& log, ProcessTable& processes);

  int fd() const { return group_.get(); }
  // Marks each mount of the task. Call it before the task's first program runs.
  void watch(int root, pid_t init);
  void watch_mount(int mount, const std::string& path);
  size_t backlog() const;  // The number of queued events.
  // Appends the oldest event, unless an external process caused it. The event of a file that has
  // been unlinked has kDelete too.
  void read_one(std::vector<FileEvent>& opens);
  // The kernel opens each event's file for the supervisor, which would break a write lease on it.
  // This stops the events of the file that `thread` has open as `fd`, and returns the event of that
  // open.
  std::optional<FileEvent> ignore(pid_t thread, int fd);
  // Releases the task's mounts.
  void stop();

 private:
  std::optional<FileEvent> event_for(int file, store::use::Bits bits, TaskPid pid);

  AuditLog& log_;
  ProcessTable& processes_;
  Fd group_;
  Fd own_descriptors_;
  Fd root_;
  // Keeps the task's mounts attached after its last process ends. Otherwise the path of a queued
  // event would start at its own mount.
  Fd mount_namespace_;
};

}  // namespace stockade::supervisor
