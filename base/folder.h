#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/os/tree.h"

namespace stockade {

// A small directory tree, such as a harness, copied into memory. It holds only regular files.
struct Folder {
  static constexpr size_t kMostFiles = 10'000;
  static constexpr size_t kMostBytes = 64 << 20;

  struct File {
    std::string bytes;
    bool is_executable = false;
  };
  std::map<std::string, File> files;  // By relative path.

  // Reads the tree at `path`, skipping .git and __pycache__. Throws if the tree has a link or a
  // special file, or exceeds the limits above.
  static Folder read(const std::string& path);
  // The stored form is a line of JSON for each file.
  static Folder from_text(std::string_view text);
  std::string to_text() const;

  // Returns the files at or beneath `path`, keyed relative to `path`. If `path` names a file, that
  // file's key is "".
  Folder part(const std::string& path) const;
  // Writes the files into a new directory `name`, all owned by `owner`. A file whose key is ""
  // becomes `name` itself.
  void write(int parent, const std::string& name, Owner owner) const;
};

}  // namespace stockade
