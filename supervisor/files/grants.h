#pragma once

#include <string>
#include <vector>

#include "common/fd.h"
#include "common/requests.h"
#include "policies/orders.h"
#include "sandbox/mount_table.h"

namespace stockade {

inline constexpr const char* kVolumesKey = "files.volumes";

// From the narrowest to the widest.
enum class Exposure : uint8_t { kRead, kCopy, kWrite };

// A host path that the task is to see. It was opened once, with the caller's rights, and all that
// follows works on that descriptor.
struct Grant {
  Exposure access;
  std::string key;     // The policy key that asked for it.
  std::string source;  // Its real path on the host.
  std::string target;  // Its path inside.
  Fd fd;
  struct stat status;

  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool is_file() const { return S_ISREG(status.st_mode); }
};

struct Grants {
  std::vector<Grant> list;
  // Empty if the task has no workspace.
  std::string workspace_source;
  std::string workspace_target;
};

// Opens all that a policy grants: also the mounts within a granted directory, and the repository
// of a linked git worktree. Call it with the caller's ids.
Grants open_grants(const FilePolicy& policy, const RunRequest& request, const MountTable& mounts,
                   bool privileged);

}  // namespace stockade
