#pragma once

#include <string>

namespace stockade::store {

// If a directory is a linked git worktree, the real path of the repository that it belongs to;
// else nothing. Anyone who can write the directory can write its ".git" pointer, so the pointer
// counts only if the repository points back.
std::string repository_of_worktree(int directory, const std::string& real_directory);

}  // namespace stockade::store
