#pragma once

#include <string>

namespace stockade::store {

// Returns the real path of the repository of a linked git worktree or of a submodule, or "" if the
// directory is neither. Anyone who can write to the directory can forge its ".git" pointer, so the
// pointer counts only if the repository points back.
std::string repository_of_worktree(int directory, const std::string& real_directory);

}  // namespace stockade::store
