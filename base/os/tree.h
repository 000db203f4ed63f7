#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"

// Operations on directory trees that a task may have shaped. Nothing here follows a link within a
// tree, opens a special file, or crosses into another mount.
namespace stockade {

inline constexpr int kMaxTreeDepth = 256;
// Throws an error that names `path` if `depth` is beyond kMaxTreeDepth.
void check_depth(int depth, const std::string& path);

struct Owner {
  uid_t uid;
  gid_t gid;

  bool operator==(const Owner&) const = default;
};

// Returns the names in a directory, in no order and without "." and "..". `directory` may be an
// O_PATH descriptor.
std::vector<std::string> list_directory(int directory);
bool is_empty_directory(int directory);  // Returns false if the directory cannot be read.

// Opens a path beneath `directory`. Throws if a link or a mount is on the way. The path "" is the
// directory itself.
Fd open_beneath(int directory, const std::string& path, int flags);
// Makes a directory and opens it. Throws if the name exists already.
Fd make_directory(int parent, const std::string& name, mode_t mode);
// Makes `path` and any missing parents, like mkdir -p.
void make_directories(const std::string& path, mode_t mode);

// Removes `name` and everything beneath it, whatever the depth and the modes. `name` need not
// exist.
void remove_tree(int parent, const std::string& name);

// Opens the directory at `path` beneath `root` with O_PATH, however long the path is. Returns an
// empty Fd if a name on the way is missing, is not a directory, or is a link or a mount.
Fd descend(int root, std::string_view path);

// One name that walk_tree() has found. `path` is relative to the top of the walk.
struct Entry {
  int parent;
  const std::string& name;
  const std::string& path;
  const struct stat& status;
};
// Calls `visit` for everything beneath a directory, and for a directory before its contents. Throws
// if the tree is deeper than kMaxTreeDepth.
void walk_tree(int directory, const std::function<void(const Entry&)>& visit);
// Returns the disk space in bytes of everything beneath a directory, down to kMaxTreeDepth.
uint64_t tree_size(int directory);

// Copies a file's contents to an empty file. It shares blocks where the file system can, and keeps
// holes. `on_bytes`, if it is set, is told the size of each piece once that is copied.
void copy_bytes(int from, int to, const std::function<void(uint64_t)>& on_bytes = {});
// Compares two regular files from their starts. It skips the holes that both have.
bool have_same_bytes(int one, int other);
// Sets the owner of everything beneath a directory to what `change` returns for it.
void change_owners(int directory, const std::function<Owner(const Entry&)>& change);

}  // namespace stockade
