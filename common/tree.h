#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "common/fd.h"

// Work on directory trees that a task may have shaped. Nothing here follows a link in a tree,
// opens a special file, or crosses into another mount.
namespace stockade {

inline constexpr int kMaxTreeDepth = 256;

struct Owner {
  uid_t uid;
  gid_t gid;
};

// The names in a directory, without "." and "..".
std::vector<std::string> list_directory(int directory);
// Opens a path beneath `directory`. Any link or mount on the way is an error.
Fd open_beneath(int directory, const std::string& path, int flags);
// Makes a directory that must be new, and opens it.
Fd make_directory(int parent, const std::string& name, mode_t mode);
// Makes whatever is missing of `path`.
void make_directories(const std::string& path, mode_t mode);

// Removes `name` and all beneath it, whatever its depth and modes. It need not exist.
void remove_tree(int parent, const std::string& name);

// Copies bytes, by sharing blocks where the file system can.
void copy_bytes(int from, int to);

}  // namespace stockade
