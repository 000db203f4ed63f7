#pragma once

#include <sys/fanotify.h>

#include <memory>

#include "common/fd.h"
#include "supervisor/audit/processes.h"

namespace stockade {

// Hears from the kernel of each file that is opened through one of a task's mounts. It needs root.
class Fanotify {
 public:
  // `hold` stops the task while the kernel's queue is in danger of overflowing, and lets it go.
  Fanotify(EventLoop& loop, AuditLog& log, Processes& processes, std::function<void(bool)> hold,
           EventLoop::Callback on_activity);

  // Before the task's first program runs.
  void watch(int root, pid_t init);
  // Takes all that has happened so far. False if nothing has.
  bool drain();
  // Lets go of the task's mounts. Closing the group takes milliseconds, and is left for last.
  void stop();

 private:
  void tend();
  size_t backlog() const;
  void take_one();
  void record(const fanotify_event_metadata& event);

  EventLoop& loop_;
  AuditLog& log_;
  Processes& processes_;
  std::function<void(bool)> hold_;
  EventLoop::Callback on_activity_;
  Fd group_;
  Fd own_descriptors_;
  Fd root_;
  Fd mounts_;  // Their namespace. Once it has gone, a file's path stops at its own mount.
  Timer timer_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace stockade
