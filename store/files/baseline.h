#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/changes.h"

namespace stockade::store {

// What each host path was when a task's version of it was last listed or applied. It is kept among
// the layers, so a resumed or forked task inherits it, and neither forgets a conflict nor takes
// its own applied work for one.
class Baseline {
 public:
  struct Entry {
    Content found;  // Only the type and mode.
    uint64_t inode = 0;
    int64_t ctime = 0;
    bool is_stale = false;
    std::optional<Content> applied;
    // What an apply that did not finish may have left at the path. None of it is newer work.
    std::vector<Content> replaceable;
  };

  explicit Baseline(int layers, const FileAccess& access = FileAccess::direct());

  const Entry* find(const std::string& host_path) const;
  void note_listed(const std::string& host_path, const Change& change);
  void note_replaceable(const std::string& host_path, const Change& change, const Content& content);
  void note_applied(const std::string& host_path, const Content& content,
                    const std::optional<struct stat>& now);
  void save(int layers) const;

 private:
  const FileAccess* access_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stockade::store
