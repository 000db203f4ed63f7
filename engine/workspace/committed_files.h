#pragma once

#include <string>
#include <vector>

#include "engine/workspace/working_tree.h"
#include "store/files/baseline.h"

namespace stockade::engine {

// A path that has nothing uncommitted on either side gets what the merged commit has, as it would
// in git. Only the other paths need their files and entries merged. This puts those entries in
// `merge`, and returns the files, by host path.
store::Merges take_committed_files(const ChangeSet& changes, const ChangedRepository& repository,
                                   const RepositoryMerge::Inputs& inputs, RepositoryMerge& merge);

// Returns the target's uncommitted paths that `git merge --abort` would discard after `merge`.
std::vector<std::string> find_work_in_the_way(const ChangeSet& changes,
                                              const ChangedRepository& repository,
                                              const GitState& target, const Repository& on_host,
                                              const RepositoryMerge& merge);

}  // namespace stockade::engine
