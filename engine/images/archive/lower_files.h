#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

namespace stockade::engine {

// What the layers of an image come to so far, while they are unpacked from the lowest up. A tar may
// leave out a parent directory, go through a link, or link to a file, if a lower layer has it.
// Paths are relative to the root.
class LowerFiles {
 public:
  struct File {
    struct stat status{};
    std::string target;  // Of a symbolic link.
    std::string layer;   // The directory that it was unpacked into.
  };

  const File* find(const std::string& path) const;
  // Follows those links among the parents of `path` that are not in `layer`.
  std::string resolve(const std::string& path, const std::string& layer) const;
  // Notes an entry of a tar, which may be a whiteout.
  void add(const std::string& path, File file);
  std::vector<std::string> top_names_beneath(const std::string& layer) const;

 private:
  void erase_within(const std::string& directory, const std::string& spared_layer);

  std::map<std::string, File> files_;
};

}  // namespace stockade::engine
