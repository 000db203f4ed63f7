#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "sandbox/identity.h"
#include "sandbox/mount.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// What one sandbox's mounts are built from, out of the task's sight: scratch directories, id
// mappings, and mounts that serve as lower layers. All of it lasts for as long as this object.
class Staging {
 public:
  // `files` is the directory of the sandbox's upper layers.
  Staging(int files, const sandbox::Identity& identity, const Caller& caller)
      : files_(files), identity_(identity), caller_(caller) {}

  int files() const { return files_; }
  const sandbox::Identity& identity() const { return identity_; }
  bool is_privileged() const { return identity_.first_leased_id.has_value(); }

  // Returns an unused name, for an entry of files() that is not kept or for one of directory().
  std::string new_name(std::string_view role);
  int directory();  // In memory.
  // Attaches a mount so that it can be an overlay's layer, and returns its descriptor.
  int stage(sandbox::Mount mount);

  // Idmaps `mount`, so that the caller's files on it are the task's. `top` is the status of its top
  // directory. Returns false if that cannot be done.
  bool give_to_task(const sandbox::Mount& mount, const struct stat& top,
                    Owners owners = Owners::kHost);

  // Mounts an overlay whose upper layer is `upper`, with a new work directory. Returns nothing if
  // the kernel or the file systems allow none.
  std::optional<sandbox::Mount> try_overlay(std::vector<int> lower, int upper,
                                            bool has_trusted_marks);

 private:
  int files_;
  sandbox::Identity identity_;
  const Caller& caller_;
  int next_number_ = 0;
  std::map<std::tuple<uid_t, gid_t, sandbox::OtherOwners>, Fd> mappings_;
  std::optional<sandbox::StagedMount> directory_;
  std::vector<sandbox::Mount> staged_;
};

}  // namespace stockade::supervisor
