#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "store/files/root.h"

namespace stockade::supervisor {

// Returns whether a path of a copied tree is where an inner repository has its loose kept refs.
bool holds_kept_refs(const std::string& path);

// Takes the refs that applies keep out of the task's copy of each repository. Loose refs are hidden
// like any file. Where they are, this rewrites packed-refs too. `in_reftables` has the refs' names
// by the host's path of a git directory. `mounts` has each root's directory, which is written as
// `user`. `layers` has the baseline.
void hide_kept_refs(const std::vector<store::CopiedRoot>& roots, const std::vector<int>& mounts,
                    const std::map<std::string, std::vector<std::string>>& in_reftables,
                    const Caller& user, int layers);

}  // namespace stockade::supervisor
