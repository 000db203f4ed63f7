#pragma once

#include <map>
#include <unordered_map>

#include "supervisor/audit/directory_events.h"
#include "supervisor/audit/watched_tree.h"

namespace stockade::supervisor {

// The watched directories, as a tree in memory. An event names only a watch, and this table turns
// the watch into a path. The table may be behind the file system by the events not yet applied.
class WatchTable {
 public:
  using Id = uint64_t;  // Never 0, and never used twice.
  struct Directory {
    WatchedTree* tree = nullptr;
    Id parent = 0;  // 0 for the top of a tree.
    std::string name;
    std::map<std::string, Id> children;
    Actor creator;  // Is taken to have made what a listing finds in the directory.
    int watch = -1;
    int upper_watch = -1;  // On the same directory in the upper layer.
    bool is_new = false;   // Everything in it was made during this run.
    int failed_opens = 0;  // Since a directory was last renamed.
    int visits = 0;        // Those that found the same watch at its path.
    size_t modifications = 0;
    int64_t modifications_ignored_since = 0;  // In nanoseconds; 0 while they are watched.

    uint32_t event_mask(bool events_name_processes) const;
  };

  WatchTable(DirectoryEvents& events, AuditLog& log) : events_(events), log_(log) {}

  bool contains(Id id) const { return directories_.contains(id); }
  Directory& at(Id id) { return directories_.at(id); }
  const std::unordered_map<Id, Directory>& all() const { return directories_; }
  size_t watch_count() const { return by_watch_.size(); }
  Id owner_of(int watch) const;  // Returns 0 if no directory has the watch.

  // Returns the path within the tree, or nothing if the directory or an ancestor was removed.
  std::optional<std::string> path_of(Id id) const;
  // Opens the directory by its path. The result is empty on failure.
  Fd open(Id id, int flags) const;
  // Returns false between the two events of a rename of the directory or of an ancestor. The
  // directory's path is then out of date.
  bool is_attached(Id id) const;
  bool is_at_or_beneath(Id id, Id ancestor) const;

  Id add_top(WatchedTree& tree);
  Id find_or_add_child(Id parent, const std::string& name, const Actor& creator);
  void set_owner(int watch, Id id) { by_watch_[watch] = id; }
  void clear_owner(int watch) { by_watch_.erase(watch); }  // The kernel keeps the watch.
  // Removes the watches that the directory owns, and everything beneath the directory.
  void unwatch(Id id);
  // Does the same, and removes the directory too. An unknown id is ignored.
  void remove(Id id);

 private:
  const Directory* find(Id id) const;

  DirectoryEvents& events_;
  AuditLog& log_;
  std::unordered_map<Id, Directory> directories_;
  std::unordered_map<int, Id> by_watch_;
  Id next_id_ = 1;
};

}  // namespace stockade::supervisor
