#pragma once

#include <vector>

#include "engine/workspace/repositories.h"

namespace stockade::engine {

// The entries of a git directory that show a merge, a rebase or the like to be in progress.
inline constexpr std::string_view kOperationMarks =
    "MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply sequencer";

// Returns the first of those that a git directory has, or "".
std::string operation_in(const store::View& view, const std::string& directory);
std::string operation_on_host(const ChangeSet& changes, const GitLocation& location);

// Sets the role of each item that lies in a repository of the base, and returns those repositories,
// unread. `main` is the workspace's. Nothing that the source wrote says where a repository is.
std::vector<ChangedRepository> assign_git_roles(const ChangeSet& changes,
                                                const store::GitDirectories& main,
                                                std::vector<ChangeSet::Item>& items);

}  // namespace stockade::engine
