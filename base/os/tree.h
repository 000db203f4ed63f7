#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/os/fd.h"

// Work on directory trees that a task may have shaped. Nothing here follows a link in a tree,
// opens a special file, or crosses into another mount.
namespace stockade {

inline constexpr int kMaxTreeDepth = 256;
void check_depth(int depth, const std::string& path);

struct Owner {
  uid_t uid;
  gid_t gid;
};

// The names in a directory, without "." and "..".
std::vector<std::string> list_directory(int directory);
bool is_empty_directory(int directory);  // False too if it cannot be read.

// Opens a path beneath `directory`. Any link or mount on the way is an error.
Fd open_beneath(int directory, const std::string& path, int flags);
// Makes a directory that must be new, and opens it.
Fd make_directory(int parent, const std::string& name, mode_t mode);
// Makes whatever is missing of `path`.
void make_directories(const std::string& path, mode_t mode);

// Removes `name` and all beneath it, whatever its depth and modes. It need not exist.
void remove_tree(int parent, const std::string& name);

// The directory at `path` beneath `root`, however long the path. Empty if a name on the way is
// missing, or is no directory, a link or a mount.
Fd descend(int root, std::string_view path);

// Calls `visit` for everything beneath a directory, each directory before what it holds.
struct Entry {
  int parent;
  const std::string& name;
  const std::string& path;
  const struct stat& status;
};
void walk_tree(int directory, const std::function<void(const Entry&)>& visit);
// The room on disk of all that is beneath a directory, as far down as a walk may go.
uint64_t tree_size(int directory);

// Copies bytes, by sharing blocks where the file system can, and keeping holes.
void copy_bytes(int from, int to);

}  // namespace stockade
