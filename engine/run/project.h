#pragma once

#include <set>
#include <string>

#include "base/os/caller.h"
#include "policies/policy.h"

namespace stockade::engine {

// Returns the real path of the top of the working tree that holds a directory, or "" if there is
// none. A repository at or above the home does not count, nor does another user's.
std::string repository_top_of(const std::string& directory, const Caller& caller);

// Carries out "git:PATH": makes the workspace the top of the repository that holds the path, and
// starts the task in the folder where it would have started otherwise.
void widen_workspace_to_repository(policies::Policy& policy, const Caller& caller);

// Returns the real path that stands for the project of a directory: the top of its repository's
// main working tree, or outside git the directory itself. A workspace cannot claim to be part of
// another project, since a pointer counts only if the repository points back.
std::string project_of(const std::string& directory, const Caller& caller);

// Returns the policy's volumes under their names in the state directory, with the project in place
// of "{project}". Such a volume gives way to any other grant at the same place.
std::set<policies::PathGrant> volumes_in_project(const policies::FilePolicy& files,
                                                 const Caller& caller);

}  // namespace stockade::engine
