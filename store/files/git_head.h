#pragma once

#include <functional>
#include <string>

namespace stockade::store {

// Gives the text of a small file; empty if there is none.
using ReadText = std::function<std::string(const std::string& path)>;

// Reads a small regular file, following no link at its end.
std::string read_small_file(const std::string& path);

// Where a working tree's repository is. Both are empty if it has none.
struct GitDirectories {
  std::string own;
  std::string common;  // Differs for a linked worktree.
};
GitDirectories find_git_directories(const std::string& working_tree);

// The commit that HEAD names, found without running git; empty if there is none.
std::string head_commit(const GitDirectories& git, const ReadText& read);

}  // namespace stockade::store
