#pragma once

#include <functional>
#include <string>

// Reads a git repository's layout and HEAD without running git, which a task could configure.
namespace stockade::store {

// Returns the text of a small file, or "" if there is no such file.
using ReadText = std::function<std::string(const std::string& path)>;

// A ReadText for the host. Returns "" for a link, a special file, or a file that is too large or
// may not be read.
std::string read_small_file(const std::string& path);

// Where a working tree's repository is. Both paths are empty if the tree has no repository.
struct GitDirectories {
  std::string own;     // Holds HEAD and the index.
  std::string common;  // Holds the objects and refs. It differs from `own` in a linked worktree.
};
GitDirectories find_git_directories(const std::string& working_tree);

// Returns the id of the commit that HEAD names, or "" if there is none.
std::string head_commit(const GitDirectories& git, const ReadText& read);

}  // namespace stockade::store
