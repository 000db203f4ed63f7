#pragma once

#include <array>
#include <deque>

#include "supervisor/audit/overlay_layers.h"
#include "supervisor/audit/watch_table.h"

namespace stockade::supervisor {

// Gives each new directory its watch, and then lists the directory to find what was done there
// before the watch. It works in steps of one directory or one entry, so the caller can return to
// the event loop at any point, however large the tree is.
//
// Once the steps of a pass have begun, the caller must not change the table until the work is done.
class DirectoryScanner {
 public:
  using Id = WatchTable::Id;

  DirectoryScanner(WatchTable& table, DirectoryEvents& events, AuditLog& log)
      : table_(table), events_(events), log_(log) {}

  // No scan of a tree enters the mount `top` from above.
  void exclude_mount(int top);
  // Watches a whole tree at once, and reports nothing. It calls `read_events` now and then. Throws
  // ENOSPC at more than `most` directories, or at more than half of the user's limit on watches.
  void watch_whole_tree(Id top, size_t most, const std::function<void()>& read_events);
  // The directories that watch_whole_tree() could enter but not list.
  const std::vector<std::string>& unlisted() const { return unlisted_; }

  // These queue work for step().
  void queue_child(Id parent, const std::string& name, const Actor& creator);
  void queue_visit(Id id) { pending_.push_back(id); }
  // Queues a report of everything that the lower layers hold at `path` as removed. A task can empty
  // and remove a lower directory before the directory has a watch.
  void queue_lower_removal(WatchedTree& tree, const std::string& path, const Actor& actor);
  // Call this when a directory was renamed. Recent visits may have gone by a path that was wrong.
  void revisit_recent();
  // Call this after each batch of events. It queues the directories that were not found last time.
  void start_pass();

  bool has_retries() const { return !retries_.empty(); }
  bool has_work() const { return !removals_.empty() || listing_ || !pending_.empty(); }
  // Does one step of the work, and appends any change that it finds.
  void step(std::vector<FileEvent>& found);
  void drop_work();

 private:
  struct Listing {
    Id id;
    std::string path;
    DirectoryReader reader;  // Of the upper layer, if the tree follows it.
  };
  struct Removal {
    WatchedTree& tree;
    std::string path;
    Actor actor;
    std::optional<overlay::LowerWalk> walk;
  };

  bool is_first_walk() const { return first_walk_room_.has_value(); }
  bool has_room();
  void visit(Id id);
  void visit_in_upper_layer(Id id, int directory, const std::string& path);
  bool add_watch(Id id, int directory);
  void handle_failed_open(Id id, const std::string& path, int error);
  void list_next_entry(std::vector<FileEvent>& found);
  void report_next_removal(std::vector<FileEvent>& found);

  WatchTable& table_;
  DirectoryEvents& events_;
  AuditLog& log_;
  std::set<uint64_t> excluded_mounts_;
  std::optional<size_t> most_watches_;
  std::optional<size_t> first_walk_room_;  // Set during watch_whole_tree().
  std::vector<std::string> unlisted_;

  std::deque<Removal> removals_;
  std::optional<Listing> listing_;
  std::vector<Id> pending_;                // To be watched, or checked after a rename.
  std::vector<Id> retries_;                // To be visited again in the next pass.
  std::array<std::vector<Id>, 2> recent_;  // Visited in this pass, and in the last.
};

}  // namespace stockade::supervisor
