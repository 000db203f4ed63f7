#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/changes.h"

namespace stockade::store {

// What a task knows about host paths that its base cannot tell. The baseline is stored among the
// upper layers, so a resumed or forked task inherits it. A second one, in the task's own directory,
// says what applies of the task's checkpoints wrote.
class Baseline {
 public:
  struct Entry {
    // What an apply of the latest run wrote there. The next run has it in Stack::applied instead.
    std::optional<Content> applied;
    // What an unfinished apply may have left at the path. Finding one of these is not a conflict.
    std::vector<Content> replaceable;
    bool is_conflict = false;  // The task's version was not made from what the base has.
  };

  // Reads the stored baseline, which is empty for a new task.
  explicit Baseline(int layers, const FileAccess& access = FileAccess::direct());

  const std::map<std::string, Entry>& entries() const { return entries_; }
  // Returns nullptr if nothing is known of the path.
  const Entry* find(const std::string& host_path) const;

  // These five change only this object.
  void note_replaceable(const std::string& host_path, const Content& content);
  void note_applied(const std::string& host_path, const Content& content);
  // From now on, a change to the path is a conflict unless the host already has its content.
  void note_conflict(const std::string& host_path) { entries_[host_path].is_conflict = true; }
  void forget(const std::string& host_path) { entries_.erase(host_path); }
  bool forget_applied();  // Returns whether there was anything to forget.

  std::string to_text() const;
  void save(int layers) const;

 private:
  const FileAccess* access_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stockade::store
