#include "supervisor/audit/directory_watcher.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "supervisor/audit/overlay_layers.h"

namespace stockade::supervisor {
namespace {

constexpr uint32_t kNameChanges = IN_CREATE | IN_DELETE | IN_MOVE;
constexpr size_t kStepsBetweenReads = 128;
constexpr int kMostMisses = 3;
constexpr int kMostChecks = 4;

struct statx brief_status(int fd) {
  struct statx status{};
  check(statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_NLINK | STATX_MNT_ID, &status),
        "look at a directory");
  return status;
}

bool has_exact_link_counts(int directory) {
  struct statfs system{};
  check(fstatfs(directory, &system), "identify a file system");
  return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == TMPFS_MAGIC;
}

// Unlike list_directory, it does not open the directory again, which would be an event.
void for_each_name(int directory, const std::function<void(const char*, bool is_directory)>& take) {
  alignas(dirent64) std::array<char, 16384> batch;
  for (;;) {
    const ssize_t size = getdents64(directory, batch.data(), batch.size());
    if (size == 0 || (size < 0 && errno == ENOENT)) return;  // ENOENT: it has been removed.
    check(size, "list a directory");
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&batch.at(offset));
      offset += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      const std::optional<struct stat> status =
          entry->d_type == DT_UNKNOWN ? status_at(directory, entry->d_name) : std::nullopt;
      take(entry->d_name, status ? S_ISDIR(status->st_mode) : entry->d_type == DT_DIR);
    }
  }
}

int64_t in_nanoseconds(const timespec& time) {
  constexpr int64_t kLastSecond = INT64_MAX / 1'000'000'000 - 1;
  return (std::clamp<int64_t>(time.tv_sec, 0, kLastSecond) * 1'000'000'000) + time.tv_nsec;
}

// Uses the coarse clock, as file times do, so a later change never has an earlier time.
int64_t file_time_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return in_nanoseconds(now);
}

store::use::Bits use_of_event(const DirectoryEvents::Event& event, bool is_writable) {
  store::use::Bits bits = 0;
  if (event.mask & (IN_CREATE | IN_MOVED_TO)) bits |= store::use::kWrite;
  if (event.mask & (IN_DELETE | IN_MOVED_FROM)) bits |= store::use::kDelete;
  // Count a directory's open only from its own watch. The parent's watch also reports this
  // watcher's opens.
  if (event.mask & IN_ISDIR)
    return event.name.empty() && (event.mask & IN_OPEN) ? store::use::kRead : bits;
  if (event.mask & (IN_MODIFY | IN_CLOSE_WRITE)) bits |= store::use::kWrite;
  if (event.mask & IN_CLOSE_NOWRITE) bits |= store::use::kRead;
  if (event.mask & IN_OPEN) bits |= is_writable ? store::use::kOpen : store::use::kRead;
  return bits;
}

}  // namespace

DirectoryWatcher::DirectoryWatcher(std::unique_ptr<DirectoryEvents> events, AuditLog& log)
    : events_(std::move(events)), log_(log) {}

void DirectoryWatcher::avoid(int top) {
  mounts_.insert(brief_status(top).stx_mnt_id);
}

bool DirectoryWatcher::add(const Area& area, const std::string& path, int top, Scope scope,
                           size_t most) {
  const struct statx status = brief_status(top);
  Tree& tree = trees_.emplace_back(Tree{area, path, duplicate(top), scope, next_id_++});
  tree.mount = status.stx_mnt_id;
  tree.began = file_time_now();
  tree.counts_subdirectories = has_exact_link_counts(area.lower.size() == 1 ? area.lower[0] : top);
  Directory& root = directories_[tree.root] = {.tree = &tree};
  report_ = nullptr;
  room_ = most;
  try {
    if (S_ISDIR(status.stx_mode)) {
      pending_ = {tree.root};
      visit_pending();
    } else {
      root.watch = events_->add(top, mask_for(root) & ~kNameChanges, false);
      by_watch_.try_emplace(root.watch, tree.root);
    }
    skip_own_events();
    return true;
  } catch (const Error& error) {
    pending_.clear();
    forget(tree.root);
    trees_.pop_back();
    skip_own_events();
    if (error.code() != ENOSPC) throw;
    return false;
  }
}

DirectoryWatcher::Id DirectoryWatcher::child_of(Id parent, const std::string& name,
                                                const Actor& maker) {
  Directory& above = directories_.at(parent);
  const auto [entry, is_new] = above.children.try_emplace(name, next_id_);
  if (is_new)
    directories_[next_id_++] = {
        .tree = above.tree, .parent = parent, .name = name, .maker = {maker.kind}};
  if (directories_.at(entry->second).watch < 0) pending_.push_back(entry->second);
  return entry->second;
}

// Takes the watches off a directory, and forgets all beneath it. No depth runs out of stack.
void DirectoryWatcher::unwatch(Id id) {
  for (std::vector<Id> left = {id}; !left.empty();) {
    const Id next = left.back();
    left.pop_back();
    Directory& directory = directories_.at(next);
    for (int* watch : {&directory.watch, &directory.upper_watch}) {
      if (const auto owner = by_watch_.find(*watch);
          owner != by_watch_.end() && owner->second == next) {
        events_->remove(*watch);
        by_watch_.erase(owner);
      }
      *watch = -1;
    }
    for (const auto& [name, child] : std::exchange(directory.children, {})) left.push_back(child);
    if (next != id) directories_.erase(next);
  }
}

void DirectoryWatcher::forget(Id id) {
  if (!directories_.contains(id)) return;
  unwatch(id);
  const Directory& directory = directories_.at(id);
  if (const auto parent = directories_.find(directory.parent); parent != directories_.end()) {
    const auto entry = parent->second.children.find(directory.name);
    if (entry != parent->second.children.end() && entry->second == id)
      parent->second.children.erase(entry);
  }
  directories_.erase(id);
}

// Returns a directory's path within its tree, or nothing if it or an ancestor has been forgotten.
std::optional<std::string> DirectoryWatcher::path_of(Id id) const {
  std::string path;
  for (auto at = directories_.find(id); at != directories_.end();
       at = directories_.find(at->second.parent)) {
    if (at->second.parent == 0) return path;
    path = join_path(at->second.name, path);
    if (path.size() <= PATH_MAX) continue;
    log_.lose("a file's path was too long to be had");
    break;
  }
  return std::nullopt;
}

// Returns false between the two halves of a rename of the directory or of an ancestor. Its path is
// then out of date.
bool DirectoryWatcher::is_attached(Id id) const {
  for (auto at = directories_.find(id); at != directories_.end();) {
    if (at->second.parent == 0) return true;
    const auto parent = directories_.find(at->second.parent);
    if (parent == directories_.end()) break;
    const auto entry = parent->second.children.find(at->second.name);
    if (entry == parent->second.children.end() || entry->second != at->first) break;
    at = parent;
  }
  return false;
}

uint32_t DirectoryWatcher::mask_for(const Directory& directory) const {
  const Tree& tree = *directory.tree;
  if (!tree.area.is_writable) return IN_OPEN;
  // Only this event tells of a file that is cut short without being opened for writing.
  const bool may_hold_old_files = (tree.area.is_granted || tree.is_lazy()) && !directory.is_new;
  const bool wants_modifications =
      events_->names_processes() || (may_hold_old_files && directory.unwatched_since == 0);
  return kNameChanges | (wants_modifications ? IN_MODIFY : 0) |
         (tree.scope == Scope::kOpensToo ? IN_OPEN | IN_CLOSE : 0);
}

// The audit uses at most half of the user's watches. The rest are for the user's own programs,
// inside the task and outside.
bool DirectoryWatcher::has_room() {
  constexpr size_t kAlwaysFine = 4096;
  if (!report_ && room_-- == 0) return false;
  if (by_watch_.size() < kAlwaysFine) return true;
  if (!most_watches_) {
    const std::string limit = read_file(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches");
    most_watches_ = parse_number<size_t>(trim(limit)).value_or(0) / 2;
  }
  return by_watch_.size() < *most_watches_;
}

size_t DirectoryWatcher::read() {
  events_->read(queue_);
  return queue_.size();
}

// Before the task's first program, only a change that the host made to a directory matters.
void DirectoryWatcher::skip_own_events() {
  read();
  std::erase_if(queue_, [](const Event& event) {
    return !(event.mask & IN_ISDIR) || !(event.mask & kNameChanges);
  });
}

bool DirectoryWatcher::take(Report& report) {
  if (queue_.empty() && missed_.empty() && moves_.empty() && older_moves_.empty()) return false;
  report_ = &report;
  size_t steps = 0;
  for (const Event& event : std::exchange(queue_, {})) {
    if (++steps % (8 * kStepsBetweenReads) == 0) read();
    apply(event);
  }
  // A rename whose second half has not come by now has led out of sight.
  for (const auto& [cookie, move] : std::exchange(older_moves_, std::exchange(moves_, {})))
    forget(move.directory);
  pending_.insert(pending_.end(), missed_.begin(), missed_.end());
  missed_.clear();
  recent_[1] = std::exchange(recent_[0], {});
  visit_pending();
  return true;
}

void DirectoryWatcher::apply(const Event& event) {
  if (event.mask & IN_Q_OVERFLOW) return log_.lose("the kernel's queue of file events overflowed");
  const auto owner = by_watch_.find(event.watch);
  if (owner == by_watch_.end()) return;
  const Id id = owner->second;
  const Directory& directory = directories_.at(id);
  Tree& tree = *directory.tree;
  if (event.watch == directory.upper_watch) {
    if ((event.mask & IN_ISDIR) && !event.name.empty()) child_of(id, event.name, event.actor);
    return;
  }
  const store::use::Bits bits = use_of_event(event, tree.area.is_writable);
  const std::optional<std::string> above = bits == 0 ? std::nullopt : path_of(id);
  if (!above) return;
  const std::string path = join_path(*above, event.name);
  note(tree, path, bits, event.actor);
  if (event.mask & IN_MOVED_FROM) moves_[event.cookie].path = join_path(tree.path, path);
  if (event.mask & IN_MOVED_TO) {
    for (const auto* moves : {&moves_, &older_moves_}) {
      if (const auto move = moves->find(event.cookie); move != moves->end())
        report_->old_names[join_path(tree.path, path)] = move->second.path;
    }
  }
  if (event.mask & IN_ISDIR) return apply_to_directory(id, path, event);
  if (event.mask & IN_CREATE) note_if_linked(tree, path, event.actor);
  if ((event.mask & IN_MODIFY) && !event.name.empty()) count_modification(id);
}

void DirectoryWatcher::apply_to_directory(Id parent, const std::string& path, const Event& event) {
  Directory& above = directories_.at(parent);
  const auto child = above.children.find(event.name);
  const Id id = child == above.children.end() ? 0 : child->second;
  if (event.mask & IN_MOVED_FROM) {
    moves_[event.cookie].directory = id;
    above.children.erase(event.name);
    for (const Id missed : missed_) {
      if (directories_.contains(missed)) directories_.at(missed).misses = 0;
    }
    for (std::vector<Id>& recent : recent_)
      std::ranges::move(std::exchange(recent, {}), std::back_inserter(pending_));
    child_of(parent, event.name, event.actor);  // An exchange leaves another directory there.
  }
  if (event.mask & IN_MOVED_TO) move_here(parent, event);
  if (event.mask & IN_DELETE) {
    if (above.tree->is_lazy() && !above.is_new) note_emptied(*above.tree, path, event.actor);
    forget(id);
  }
  if (event.mask & IN_CREATE) child_of(parent, event.name, event.actor);
}

void DirectoryWatcher::move_here(Id parent, const Event& event) {
  Id moved = 0;
  for (auto* moves : {&moves_, &older_moves_}) {
    if (const auto move = moves->extract(event.cookie)) moved = move.mapped().directory;
  }
  Directory& above = directories_.at(parent);
  if (const auto old = above.children.find(event.name); old != above.children.end())
    forget(old->second);
  // Events that were merged or lost could otherwise put a directory beneath itself.
  for (auto at = directories_.find(parent); at != directories_.end();
       at = directories_.find(at->second.parent)) {
    if (at->first == moved) return;
  }
  if (!directories_.contains(moved) || directories_.at(moved).tree != above.tree) {
    forget(moved);
    child_of(parent, event.name, event.actor);
    return;
  }
  Directory& directory = directories_.at(moved);
  directory.parent = parent;
  directory.name = event.name;
  directory.maker = {event.actor.kind};
  above.children[event.name] = moved;
  pending_.push_back(moved);
}

// Each write is an event, so two busy files could overflow the queue. finish() makes up for it.
void DirectoryWatcher::count_modification(Id id) {
  constexpr size_t kMostModifications = 2000;
  Directory& directory = directories_.at(id);
  if (events_->names_processes() || ++directory.modifications != kMostModifications) return;
  const std::optional<std::string> path = path_of(id);
  const Fd fd = path ? overlay::open_directory(directory.tree->top.get(), *path, O_PATH) : Fd();
  if (!fd || events_->add(fd.get(), IN_CREATE, false) != directory.watch) return;
  directory.unwatched_since = file_time_now();
  events_->add(fd.get(), mask_for(directory), true);
}

void DirectoryWatcher::visit_pending() {
  for (size_t steps = 1; !pending_.empty(); ++steps) {
    if (steps % kStepsBetweenReads == 0) read();
    const Id id = pending_.back();
    pending_.pop_back();
    try {
      visit(id);
    } catch (const Error& error) {
      const int code = error.code();
      const bool spoils_tree =
          code == ENOSPC || code == EOPNOTSUPP || code == EXDEV || code == ENODEV;
      if (!report_ && spoils_tree) throw;
      log_.lose(code == ENOSPC
                    ? "the task has more directories than fs.inotify.max_user_watches lets it watch"
                    : error.what());
    }
  }
}

void DirectoryWatcher::visit(Id id) {
  const std::optional<std::string> path = path_of(id);
  if (!path) return;
  if (report_ && !is_attached(id)) return missed_.push_back(id);
  Directory& directory = directories_.at(id);
  const Tree& tree = *directory.tree;
  // Opening a watched directory to read it would be an event.
  const bool was_watched = directory.watch >= 0;
  Fd fd = overlay::open_directory(tree.top.get(), *path,
                                  tree.is_lazy() || was_watched ? O_PATH : O_RDONLY);
  if (!fd) return note_unopened(id, *path, errno);
  const struct statx status = brief_status(fd.get());
  if (status.stx_mnt_id != tree.mount && mounts_.contains(status.stx_mnt_id)) return forget(id);
  if (!tree.is_lazy()) {
    if (!was_watched) directory.is_new = report_ && !tree.area.is_shared;
    const bool is_leaf = !report_ && tree.counts_subdirectories &&
                         status.stx_mnt_id == tree.mount && status.stx_nlink == 2;
    if (!take_watch(id, fd.get()) || is_leaf) return;
    if (was_watched) fd = overlay::open_directory(fd.get(), "", O_RDONLY);
    if (fd) scan(id, fd.get(), *path);
    return;
  }
  const Fd upper = overlay::open_directory(tree.area.upper, *path, O_RDONLY);
  if (!upper) return note_unopened(id, *path, errno);
  if (!was_watched || directory.is_new)
    directory.is_new = report_ && !overlay::is_merged(tree.area, upper.get());
  if (!take_watch(id, fd.get())) return;
  if (!directory.is_new) {
    directory.upper_watch = events_->add(upper.get(), IN_CREATE | IN_MOVED_TO, false);
    by_watch_[directory.upper_watch] = id;
  }
  scan(id, upper.get(), *path);
}

// True if the directory was not watched before. Its path may have been renamed and used again
// since the event that led here, so the watch, and not the path, says which directory it is.
bool DirectoryWatcher::take_watch(Id id, int directory) {
  if (!has_room()) throw Error::from_errno(ENOSPC, "watch a directory");
  const int watch = events_->add(directory, mask_for(directories_.at(id)), false);
  directories_.at(id).misses = 0;
  if (watch != directories_.at(id).watch) directories_.at(id).checks = 0;
  if (report_ && ++directories_.at(id).checks <= kMostChecks) recent_[0].push_back(id);
  if (watch == directories_.at(id).watch) return false;
  if (const auto owner = by_watch_.find(watch); owner != by_watch_.end()) {
    const Id other = owner->second;
    const std::optional<std::string> path = is_attached(other) ? path_of(other) : std::nullopt;
    const Fd there =
        path ? overlay::open_directory(directories_.at(other).tree->top.get(), *path, O_PATH)
             : Fd();
    if (there && status_of(there.get()).st_ino == status_of(directory).st_ino) {
      forget(id);  // It is mounted in two places, and the first has its events.
      return false;
    }
    by_watch_.erase(owner);
    unwatch(other);
    pending_.push_back(other);
    if (!directories_.contains(id)) return false;
  }
  unwatch(id);
  directories_.at(id).watch = watch;
  by_watch_[watch] = id;
  return true;
}

void DirectoryWatcher::note_unopened(Id id, const std::string& path, int error) {
  Directory& directory = directories_.at(id);
  const Tree& tree = *directory.tree;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP || error == EAGAIN) {
    // It has gone, or a directory above it was renamed, of which an event will tell.
    if (report_ && ++directory.misses <= kMostMisses) return missed_.push_back(id);
    return forget(id);
  }
  if (error != EACCES) throw Error::from_errno(error, "open a directory to watch it");
  if (faccessat(tree.top.get(), path.c_str(), X_OK, AT_EACCESS | AT_EMPTY_PATH) < 0) return;
  if (report_) throw Error::from_errno(error, "open a directory to watch it");
  unlisted_.push_back(join_path(tree.path, path));
}

// `directory` is the upper layer's, if the tree is lazy.
void DirectoryWatcher::scan(Id id, int directory, const std::string& path) {
  using overlay::Difference;
  Tree& tree = *directories_.at(id).tree;
  const Actor maker = directories_.at(id).maker;
  const bool has_lower = tree.is_lazy() && !directories_.at(id).is_new;
  size_t steps = 0;
  for_each_name(directory, [&](const char* name, bool is_directory) {
    if (is_directory) child_of(id, name, maker);
    if (!report_) return;
    if (++steps % kStepsBetweenReads == 0) read();
    const std::string entry = join_path(path, name);
    const Difference difference =
        has_lower ? overlay::difference_of(tree.area, directory, entry) : Difference::kWritten;
    if (difference == Difference::kNone) return;
    note(tree, entry, difference == Difference::kWritten ? store::use::kWrite : store::use::kDelete,
         maker);
    if (has_lower) note_emptied(tree, entry, maker);
    if (difference == Difference::kWritten && !is_directory) note_if_linked(tree, entry, maker);
  });
}

void DirectoryWatcher::note(const Tree& tree, const std::string& path, store::use::Bits bits,
                            const Actor& actor) {
  const bool is_anyones = tree.area.is_shared && !events_->names_processes();
  report_->events.push_back(
      {join_path(tree.path, path), bits, is_anyones ? Actor{Actor::Kind::kUnknown} : actor});
}

// A lower directory can be emptied and removed before it is watched. All that it held has gone.
void DirectoryWatcher::note_emptied(Tree& tree, const std::string& path, const Actor& actor) {
  if (tree.emptied.contains(path)) return;
  size_t steps = 0;
  const auto note_removal = [&](const std::string& entry) {
    if (++steps % kStepsBetweenReads == 0) read();
    note(tree, entry, store::use::kDelete, actor);
  };
  try {
    if (!overlay::walk_lower(tree.area, path, note_removal)) return;
  } catch (const Error& error) {
    log_.lose(error.what());
  }
  tree.emptied.insert(path);
  note_removal(path);
}

// A hard link would let the task read a file under a name of its choice. No event names the
// original.
void DirectoryWatcher::note_if_linked(Tree& tree, const std::string& path, const Actor& actor) {
  constexpr size_t kMostLinks = 200'000;
  if (!tree.area.is_granted || actor.kind == Actor::Kind::kOutsider) return;
  struct stat status{};
  const int base = tree.area.upper >= 0 ? tree.area.upper : tree.top.get();
  if (fstatat(base, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
      status.st_nlink < 2)
    return;
  if (tree.links.size() == kMostLinks)
    return log_.lose("the task made more hard links than the audit has room for");
  tree.linked.try_emplace(status.st_ino, actor);
  tree.links.insert(path);
}

void DirectoryWatcher::finish(Report& report) {
  report_ = &report;
  for (const auto& [id, directory] : directories_) {
    const std::optional<std::string> path = directory.unwatched_since ? path_of(id) : std::nullopt;
    const Fd fd = path ? overlay::open_directory(directory.tree->top.get(), *path, O_RDONLY) : Fd();
    if (!path || !fd) continue;
    for (const std::string& name : list_directory(fd.get())) {
      const std::optional<struct stat> status = status_at(fd.get(), name);
      if (status && S_ISREG(status->st_mode) &&
          std::min(in_nanoseconds(status->st_mtim), in_nanoseconds(status->st_ctim)) >=
              directory.unwatched_since)
        note(*directory.tree, join_path(*path, name), store::use::kWrite, {});
    }
  }
  for (const Tree& tree : trees_) {
    // A hard link that was made and removed leaves only an unchanged copy-up of its target. Count
    // that as a read.
    if (tree.area.is_granted && tree.area.upper >= 0) {
      overlay::for_each_unchanged_copy(tree.area, tree.began, [&](const std::string& path) {
        note(tree, path, store::use::kRead, {});
      });
    }
    if (tree.linked.empty()) continue;
    walk_tree(tree.area.upper >= 0 ? tree.area.upper : tree.top.get(), [&](const Entry& entry) {
      const auto link = tree.linked.find(entry.status.st_ino);
      if (link != tree.linked.end() && S_ISREG(entry.status.st_mode) &&
          !tree.links.contains(entry.path))
        note(tree, entry.path, store::use::kRead, link->second);
    });
  }
}

}  // namespace stockade::supervisor
