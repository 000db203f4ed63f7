#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/changes.h"

namespace stockade::store {

// Remembers what each host path was when the task's version of it was last listed or applied. The
// baseline is stored among the layers, so a resumed or forked task inherits it. That task then
// neither forgets a conflict, nor takes its own applied work for a conflict.
class Baseline {
 public:
  struct Entry {
    std::optional<Content> applied;  // What an apply wrote there.
    // What an unfinished apply may have left at the path. Finding one of these is not a conflict.
    std::vector<Content> replaceable;
  };

  // Reads the stored baseline, which is empty for a new task.
  explicit Baseline(int layers, const FileAccess& access = FileAccess::direct());

  // Returns nullptr if nothing is known of the path.
  const Entry* find(const std::string& host_path) const;
  void note_replaceable(const std::string& host_path, const Content& content);
  void note_applied(const std::string& host_path, const Content& content);
  void save(int layers) const;  // The note_ methods change only this object.

 private:
  const FileAccess* access_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stockade::store
