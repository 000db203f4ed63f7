#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "supervisor/audit/area.h"
#include "supervisor/audit/directory_events.h"

namespace stockade::supervisor {

// Follows what happens to the files of whole trees, with a watch on each directory. A directory
// that appears is watched as soon as its event is read, and is then listed for what was done in it
// meanwhile. A file that came and went within that moment is not seen.
//
// The full walks, add() and finish(), come before and after the event loop. take() does list
// directories on the loop, and must: each has to be watched before a held call is released. It
// lists only directories that have just appeared, up to the limit on watches, and lower directories
// that the task has just removed, once each. So its work is bounded by what was done to the tree.
class DirectoryWatcher {
 public:
  enum class Scope : uint8_t {
    kChanges,  // Files that are made, removed, renamed or cut short. An overlay needs no walk.
    kOpensToo,
  };
  struct Report {
    std::vector<FileEvent> events;
    std::unordered_map<std::string, std::string> old_names;  // Of what was renamed, by new path.
  };

  DirectoryWatcher(std::unique_ptr<DirectoryEvents> events, AuditLog& log);

  int fd() const { return events_->fd(); }
  // Before the task's first program runs. `top` is the area's mount, and `path` is where it is,
  // with links resolved. It gives up, and returns false, at more than `most` directories, or at
  // more than half of the user's limit on watches.
  bool add(const Area& area, const std::string& path, int top, Scope scope, size_t most);
  // Marks `top` as another mount, which no walk of a tree above it enters.
  void avoid(int top);
  // Directories that were there at the start, and that the task can enter but not list.
  const std::vector<std::string>& unlisted() const { return unlisted_; }

  // Empties the kernel's queue into memory, and returns how many events wait there.
  size_t read();
  // Adds all that was read to `report`. Returns false if there was nothing to do.
  bool take(Report& report);
  // Adds what only a walk can find. Call it when the task's processes have gone.
  void finish(Report& report);
  // Lets go of the mounts. Only the destructor may follow.
  void stop() { trees_.clear(); }

 private:
  using Id = uint64_t;
  using Event = DirectoryEvents::Event;
  struct Tree {
    Area area;
    std::string path;
    Fd top;
    Scope scope;
    Id root = 0;
    uint64_t mount = 0;
    int64_t began = 0;
    bool counts_subdirectories = false;  // A directory's link count gives its subdirectories.
    std::set<std::string> emptied;       // Lower directories whose removal has been reported.
    std::map<uint64_t, Actor> linked;    // Inodes that have gained a name.
    std::set<std::string> links;         // Those names.

    // Only directories that have been copied up are watched, and the upper layer tells of more.
    bool is_lazy() const { return scope == Scope::kChanges && area.upper >= 0; }
  };
  struct Directory {
    Tree* tree = nullptr;
    Id parent = 0;
    std::string name;
    std::map<std::string, Id> children;
    Actor maker;
    int watch = -1;
    int upper_watch = -1;
    int misses = 0;       // How often its path has led nowhere since any directory was renamed.
    bool is_new = false;  // All that it holds came during this run.
    int checks = 0;       // How often its path has led to its watch.
    size_t modifications = 0;
    int64_t unwatched_since = 0;  // When, in nanoseconds, its modifications became too many.
  };

  Id child_of(Id parent, const std::string& name, const Actor& maker);
  void forget(Id id);
  void unwatch(Id id);
  std::optional<std::string> path_of(Id id) const;
  bool is_attached(Id id) const;
  uint32_t mask_for(const Directory& directory) const;
  bool has_room();

  void apply(const Event& event);
  void apply_to_directory(Id parent, const std::string& path, const Event& event);
  void move_here(Id parent, const Event& event);
  void count_modification(Id id);
  void visit_pending();
  void skip_own_events();
  void visit(Id id);
  bool take_watch(Id id, int directory);
  void note_unopened(Id id, const std::string& path, int error);
  void scan(Id id, int directory, const std::string& path);
  void note(const Tree& tree, const std::string& path, store::use::Bits bits, const Actor& actor);
  void note_emptied(Tree& tree, const std::string& path, const Actor& actor);
  void note_if_linked(Tree& tree, const std::string& path, const Actor& actor);

  std::unique_ptr<DirectoryEvents> events_;
  AuditLog& log_;
  std::deque<Tree> trees_;
  std::set<uint64_t> mounts_;
  std::unordered_map<Id, Directory> directories_;
  std::unordered_map<int, Id> by_watch_;
  Id next_id_ = 1;
  std::optional<size_t> most_watches_;
  std::vector<std::string> unlisted_;

  std::vector<Event> queue_;
  std::vector<Id> pending_;  // To be watched, or checked after a rename.
  std::vector<Id> missed_;   // To be tried again once more events have been read.
  // Directories watched in this pass and the last. An unread rename event may have made their paths
  // wrong.
  std::array<std::vector<Id>, 2> recent_;
  struct Move {
    std::string path;
    Id directory = 0;
  };
  std::map<uint32_t, Move> moves_;  // By cookie, while only the first half of a rename is known.
  std::map<uint32_t, Move> older_moves_;
  Report* report_ = nullptr;  // Null during a tree's first walk, which reports nothing.
  size_t room_ = 0;           // For the directories of that walk.
};

}  // namespace stockade::supervisor
