#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/files/changes.h"

namespace stockade::store {

// The part of one host path in a three-way merge.
struct Merge {
  struct Write {
    Content before;
    Content after;
    std::string bytes;  // Those of `after`.
  };

  std::optional<Content> from;  // The task's version, if the merge takes the place of its write.
  bool is_taken = false;        // The merge brings that version's changes to the host.
  std::optional<Write> write;
  std::string conflict;  // The reason, if the path is in conflict.
};
using Merges = std::map<std::string, Merge>;  // By host path.

// What a task knows about host paths that its base cannot tell. The baseline is stored among the
// upper layers, so a resumed or forked task inherits it. A second one, in the task's own directory,
// says what applies of the task's checkpoints wrote.
class Baseline {
 public:
  struct Entry {
    // What an apply of the latest run wrote there. The next run has it in Stack::applied instead.
    std::optional<Content> applied;
    std::optional<Content> merged_into;  // What the host had, if that apply merged the two.
    // What an unfinished apply may have left at the path. Finding one of these is not a conflict.
    std::vector<Content> replaceable;
    bool is_conflict = false;  // The task's version was not made from what the base has.
  };

  // Reads the stored baseline, which is empty for a new task.
  explicit Baseline(int layers, const FileAccess& access = FileAccess::direct());

  const std::map<std::string, Entry>& entries() const { return entries_; }
  // Returns nullptr if nothing is known of the path.
  const Entry* find(const std::string& host_path) const;

  // What an unfinished apply was writing. Its bytes are in no layer.
  const Merges& merges() const { return merges_; }

  // These change only this object.
  void set_merges(Merges merges) { merges_ = std::move(merges); }
  void note_replaceable(const std::string& host_path, const Content& content);
  void note_applied(const std::string& host_path, const Content& content);
  void note_merged(const std::string& host_path, const Merge& merge);
  // From now on, a change to the path is a conflict unless the host already has its content.
  void note_conflict(const std::string& host_path) { entries_[host_path].is_conflict = true; }
  void forget(const std::string& host_path) { entries_.erase(host_path); }
  bool forget_applied();  // Returns whether there was anything to forget.

  std::string to_text() const;
  void save(int layers) const;

 private:
  const FileAccess* access_;
  std::map<std::string, Entry> entries_;
  Merges merges_;
};

}  // namespace stockade::store
