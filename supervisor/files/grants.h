#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/os/home_links.h"
#include "protocol/control.h"
#include "protocol/launch_spec.h"
#include "sandbox/mount_table.h"
#include "store/files/host_tree.h"

namespace stockade::supervisor {

inline constexpr const char* kVolumesKey = "files.volumes";
inline constexpr const char* kCachesKey = "files.caches";
inline constexpr const char* kPackagesKey = "an installed program";  // No policy asks for these.

// How much a task may do with a granted path, from the least to the most.
enum class Exposure : uint8_t { kRead, kCopy, kWrite };

// Whose a grant's files are on the disk.
enum class Owners : uint8_t {
  kHost,   // The host's users'. A task may act only as the caller there.
  kTasks,  // A volume in root's state directory: the task's user is the caller, and others are
           // kept.
  kImage,  // A draft of an image or a container's volume, whose files have the ids that they have
           // inside.
};

// A host path that the task is to see. It was opened once, with the caller's rights, and all that
// follows works on that descriptor.
struct Grant {
  Exposure access;
  std::string key;     // The policy key that asked for it.
  std::string source;  // Its real path on the host.
  std::string target;  // Its path inside.
  Fd fd;
  struct stat status;
  // The target as the policy spells it, before the links of the home are followed. The names of
  // stored layers come from it.
  std::string named_target = target;
  Owners owners = Owners::kHost;
  bool is_frozen = false;  // The task sees a frozen base, and not the host. FileSystem sets this.
  // Paths within it of mounts that are not granted. What those mounts cover must stay covered.
  std::set<std::string> covered;

  // A cache or a package is too large to copy or to walk, and a task can do without it.
  bool needs_overlay() const {
    return key == kCachesKey || (key == kPackagesKey && is_directory());
  }
  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool is_file() const { return S_ISREG(status.st_mode); }
};

// Every host path that one sandbox is to see.
struct Grants {
  std::vector<Grant> list;
  // The workspace on the host, and inside. Both are empty if the task has no workspace.
  std::string workspace_source;
  std::string workspace_target;
  HomeLinks home_links;  // No grant's target goes through one of these links.
  std::vector<std::string> warnings;
  // The workspace, if it is a folder of an image. That is in the state directory, where the caller
  // may not be able to reach it by its path.
  Fd image_folder;

  // Returns `tree`, in which the caller can also find that folder.
  store::HostTree with_image_folder(store::HostTree tree, const Caller& caller) const;
};

// Opens all that a policy grants: also the mounts within a granted directory, and the repository
// of a linked git worktree. Call it with the caller's ids.
Grants open_grants(const policies::FilePolicy& policy, const protocol::RunRequest& request,
                   const sandbox::MountTable& mounts, bool privileged);

// Does the same for one more read grant of a task that has that policy.
Grants open_read_grant(const policies::PathGrant& named, const policies::FilePolicy& policy,
                       const protocol::RunRequest& request, const sandbox::MountTable& mounts,
                       bool privileged);

}  // namespace stockade::supervisor
