#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/os/tree.h"

namespace stockade {

// A copy of a small directory's files, in memory.
struct Folder {
  static constexpr size_t kMostFiles = 10'000;
  static constexpr size_t kMostBytes = 64 << 20;

  struct File {
    std::string bytes;
    bool is_executable = false;
  };
  std::map<std::string, File> files;

  // Less what git and Python keep there. A link or a special file is an error.
  static Folder read(const std::string& path);
  static Folder from_text(std::string_view text);
  std::string to_text() const;  // A line of JSON for each file.

  // What lies at or beneath `path`, by its paths from there. A file itself is then "".
  Folder part(const std::string& path) const;
  // Makes `name`, as a directory that holds the files or as the one file.
  void write(int parent, const std::string& name, Owner owner) const;
};

}  // namespace stockade
