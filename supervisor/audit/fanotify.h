#pragma once

#include <sys/fanotify.h>

#include "base/os/fd.h"
#include "supervisor/audit/process_table.h"

namespace stockade::supervisor {

// Hears from the kernel of each file that is opened through one of a task's mounts. It needs root.
class Fanotify {
 public:
  Fanotify(AuditLog& log, ProcessTable& processes);

  int fd() const { return group_.get(); }
  // Marks each mount of the task. Call it before the task's first program runs.
  void watch(int root, pid_t init);
  size_t backlog() const;
  // Appends the oldest event, if it is the task's. A file that has lost its name has kDelete too.
  void take_one(std::vector<FileEvent>& opens);
  // The kernel opens each event's file for the supervisor, which would break a write lease on it.
  // This stops the events of the file that a thread has as `fd`, and returns that one open.
  std::optional<FileEvent> ignore(pid_t thread, int fd);
  // Lets go of the task's mounts.
  void stop();

 private:
  std::optional<FileEvent> event_for(int file, store::use::Bits bits, TaskPid pid);

  AuditLog& log_;
  ProcessTable& processes_;
  Fd group_;
  Fd own_descriptors_;
  Fd root_;
  // Keeps the task's mount namespace. Without it, a file's path would stop at its own mount.
  Fd mounts_;
};

}  // namespace stockade::supervisor
