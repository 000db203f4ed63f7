#pragma once

#include <sys/types.h>

#include <cstdint>

namespace stockade::sandbox {

// Finds and kills the processes of an `exec` whose reaper the task has killed or stopped, as it
// can, having the same uid. The reaper's descendants then become init's children, and only their
// start time tells them from the task's own.
struct OrphanedExec {
  static uint64_t now();  // In the ticks by which the kernel dates processes.

  // When the exec began.
  uint64_t since = now();
  pid_t reaper = 0;  // As the task sees it.

  // Kills the reaper, and each confined child of init that started after it. Their children become
  // init's in turn, so call this until it returns false. `root` is the task's root directory.
  bool kill_some(int root) const;
};

}  // namespace stockade::sandbox
