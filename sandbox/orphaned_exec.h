#pragma once

#include <sys/types.h>

#include <cstdint>

namespace stockade::sandbox {

// A task can kill or stop a shepherd, which has its uid. The shepherd's flock then falls to init,
// where nothing marks it but its age.
struct OrphanedExec {
  static uint64_t now();  // In the ticks by which the kernel dates processes.

  uint64_t since = now();
  pid_t reaper = 0;  // As the task sees it.

  // Kills the shepherd, and each confined child of init that is younger. Their children are the
  // next call's. False once there is none. `root` is the task's.
  bool kill_some(int root) const;
};

}  // namespace stockade::sandbox
