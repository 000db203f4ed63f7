#pragma once

#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "base/os/caller.h"

namespace stockade::supervisor {

// Describes one of a task's mounts to the audit. The system's directories are not areas.
struct Area {
  std::string path;  // Inside the task.
  bool is_writable = true;
  bool is_shared = false;     // The host and other tasks use the same inodes.
  bool is_granted = false;    // It shows files of the host: the workspace, or another grant.
  bool may_be_walked = true;  // False for a download cache or a package, which may be huge.

  // The rest is set only for a writable overlay. The descriptors belong to the FileSystem.
  int upper = -1;
  std::vector<int> lower;      // From the top down.
  bool has_user_marks = true;  // Its attributes are "user.overlay.*", not "trusted.overlay.*".
  HiddenPaths hidden;          // Of the lower layers, relative to them.
  Caller reader;               // Whose rights are used to list the lower layers.
};

}  // namespace stockade::supervisor
