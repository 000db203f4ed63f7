#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "supervisor/audit/directory_scanner.h"

namespace stockade::supervisor {

// Reports what happens to the files of whole trees, with a watch on each directory. A new directory
// is watched and then listed, so only a file that came and went before the watch is missed.
//
// It works in passes. start_pass() applies the events that have been read, and scan() then does the
// listing that they call for, a bounded amount a call. Only add() and finish() walk a whole tree at
// once, and they are called before and after the event loop runs.
class DirectoryWatcher {
 public:
  struct Report {
    std::vector<FileEvent> events;
    std::unordered_map<std::string, std::string> old_names;  // Of what was renamed, by new path.
  };

  // `guess_actor` says who caused the events that have just been read, if the queue does not.
  DirectoryWatcher(std::unique_ptr<DirectoryEvents> events, AuditLog& log,
                   std::function<Actor()> guess_actor);

  int fd() const { return events_->fd(); }
  // Watches an area, before the task's first program runs. `top` is the area's mount, and `path` is
  // where it is, with links resolved. Returns false, and watches nothing, at more than `most`
  // directories, or at more than half of the user's limit on watches.
  bool add(const Area& area, const std::string& path, int top, WatchScope scope, size_t most);
  // Keeps the watches of other areas out of the mount `top`.
  void exclude_mount(int top) { scanner_.exclude_mount(top); }
  // Directories that were there at the start, and that the task can enter but not list.
  const std::vector<std::string>& unlisted() const { return scanner_.unlisted(); }

  // Empties the kernel's queue into memory, and returns how many events wait there.
  size_t read();
  // Adds the events that have been read to `report`. Returns false if there was nothing to do. The
  // last pass must have ended.
  bool start_pass(Report& report);
  // A pass has ended, and its new directories are watched, once this returns false.
  bool is_scanning() const { return scanner_.has_work(); }
  // Does a few milliseconds of the pass's work, and returns the changes that it found.
  std::vector<FileEvent> scan();
  // Appends what only a walk can find. Call it when the task's processes have gone.
  void finish(std::vector<FileEvent>& events);
  // Releases the task's mounts. Only the destructor may follow.
  void stop();

 private:
  using Id = WatchTable::Id;
  using Event = DirectoryEvents::Event;
  struct MoveSource {
    std::string path;
    Id directory = 0;  // 0 if a file was moved.
  };

  void drop_own_events();
  void apply(const Event& event, Report& report);
  void apply_to_directory(Id parent, const std::string& path, const Event& event);
  void finish_move(Id parent, const Event& event);
  void count_modification(Id id);

  std::unique_ptr<DirectoryEvents> events_;
  AuditLog& log_;
  std::function<Actor()> guess_actor_;
  std::deque<WatchedTree> trees_;
  WatchTable table_;
  DirectoryScanner scanner_;
  std::vector<Event> queue_;
  // Renames whose IN_MOVED_TO has not come yet, by cookie: those of this pass, and of the last.
  std::map<uint32_t, MoveSource> moves_;
  std::map<uint32_t, MoveSource> older_moves_;
};

}  // namespace stockade::supervisor
