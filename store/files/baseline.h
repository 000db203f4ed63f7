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
    std::string bytes;            // Those of `after`.
    bool is_from_source = false;  // They are left out, since the task has them at this path.
  };

  std::optional<Content> from;  // The task's version, if the merge takes the place of its write.
  bool is_taken = false;        // The merge brings that version's changes to the host.
  std::optional<Write> write;
  std::string conflict;  // The reason, if the path is in conflict.
};
using Merges = std::map<std::string, Merge>;  // By host path.

// What applies have taken of one part of a task's repository, such as a ref. The values are the
// task's, in the form of the engine's GitState.
struct AppliedPart {
  std::optional<std::string> earlier;  // By applies of earlier runs.
  std::optional<std::string> value;    // By an apply of the latest run.
  std::string from;                    // The value that this apply measured from.
  std::string replaced;                // What the host had before this apply.
};
using AppliedParts = std::map<std::string, AppliedPart>;  // By GitState's keys.

// What a task knows about host paths that its base cannot tell. The baseline is stored among the
// upper layers, so a resumed or forked task inherits it. A second one, in the task's own directory,
// says what applies of the live task or its checkpoints wrote, and what an undo took back.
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

  Baseline() = default;
  explicit Baseline(std::string_view text, const FileAccess& access);  // As to_text() returns it.
  // Reads the stored baseline, which is empty for a new task.
  explicit Baseline(int layers, const FileAccess& access = FileAccess::direct());

  const std::map<std::string, Entry>& entries() const { return entries_; }
  // Returns nullptr if nothing is known of the path.
  const Entry* find(const std::string& host_path) const;

  // What an unfinished apply was writing. Its bytes are in no layer.
  const Merges& merges() const { return merges_; }

  const AppliedParts& parts_of(const std::string& git_directory) const;
  // Whether git has brought to the host all that this version of one of its own files held.
  bool is_carried(const std::string& host_path, const Content& content) const;
  // Whether an undo has taken back work that the task's change list no longer has.
  bool has_undone_work() const { return has_undone_work_; }

  // These change only this object.
  AppliedParts& edit_parts_of(const std::string& git_directory) { return parts_[git_directory]; }
  void note_carried(const std::string& host_path, const Content& content) {
    carried_[host_path] = content;
  }
  void set_undone_work(bool has_any) { has_undone_work_ = has_any; }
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
  void read_entry(const Value& line);

  const FileAccess* access_ = &FileAccess::direct();
  std::map<std::string, Entry> entries_;
  Merges merges_;
  std::map<std::string, AppliedParts> parts_;  // By git directory.
  std::map<std::string, Content> carried_;
  bool has_undone_work_ = false;
};

}  // namespace stockade::store
