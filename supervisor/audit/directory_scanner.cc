#include "supervisor/audit/directory_scanner.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {

void DirectoryScanner::exclude_mount(int top) {
  excluded_mounts_.insert(mount_id_of(top));
}

void DirectoryScanner::watch_whole_tree(Id top, size_t most,
                                        const std::function<void()>& read_events) {
  constexpr size_t kStepsBetweenReads = 1024;  // The walk's own events could overflow the queue.
  std::vector<FileEvent> none;
  first_walk_room_ = most;
  pending_ = {top};
  try {
    for (size_t steps = 1; has_work(); ++steps) {
      if (steps % kStepsBetweenReads == 0) read_events();
      step(none);
    }
  } catch (const Error&) {
    drop_work();
    throw;
  }
  first_walk_room_.reset();
}

void DirectoryScanner::drop_work() {
  removals_.clear();
  listing_.reset();
  pending_.clear();
  first_walk_room_.reset();
}

void DirectoryScanner::queue_child(Id parent, const std::string& name, const Actor& creator) {
  const Id child = table_.find_or_add_child(parent, name, creator);
  if (table_.at(child).watch < 0) pending_.push_back(child);
}

void DirectoryScanner::queue_lower_removal(WatchedTree& tree, const std::string& path,
                                           const Actor& actor) {
  removals_.push_back({tree, path, actor});
}

void DirectoryScanner::revisit_recent() {
  for (const Id id : retries_) {
    if (table_.contains(id)) table_.at(id).failed_opens = 0;
  }
  for (std::vector<Id>& recent : recent_)
    std::ranges::move(std::exchange(recent, {}), std::back_inserter(pending_));
}

void DirectoryScanner::start_pass() {
  std::ranges::move(std::exchange(retries_, {}), std::back_inserter(pending_));
  recent_[1] = std::exchange(recent_[0], {});
}

void DirectoryScanner::step(std::vector<FileEvent>& found) {
  if (!removals_.empty()) return report_next_removal(found);
  try {
    if (listing_) return list_next_entry(found);
    const Id id = pending_.back();
    pending_.pop_back();
    visit(id);
  } catch (const Error& error) {
    listing_.reset();
    const int code = error.code();
    if (is_first_walk() && (code == ENOSPC || DirectoryEvents::means_unsupported(code))) throw;
    log_.record_loss(
        code == ENOSPC
            ? "the task has more directories than fs.inotify.max_user_watches lets it watch"
            : error.what());
  }
}

// The audit uses at most half of the user's watches. The rest are for the user's own programs,
// inside the task and outside.
bool DirectoryScanner::has_room() {
  constexpr size_t kAlwaysAllowed = 4096;
  if (first_walk_room_ && (*first_walk_room_)-- == 0) return false;
  if (table_.watch_count() < kAlwaysAllowed) return true;
  if (!most_watches_) {
    const std::string limit = read_file(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches");
    most_watches_ = parse_number<size_t>(trim(limit)).value_or(0) / 2;
  }
  return table_.watch_count() < *most_watches_;
}

// Watches the directory that is now at the path of `id`. If that is a new watch, it starts to list
// the directory.
void DirectoryScanner::visit(Id id) {
  const std::optional<std::string> path = table_.path_of(id);
  if (!path) return;
  if (!is_first_walk() && !table_.is_attached(id)) return retries_.push_back(id);
  WatchTable::Directory& directory = table_.at(id);
  const WatchedTree& tree = *directory.tree;
  // O_RDONLY on a watched directory would be reported as a read by the task.
  const bool was_watched = directory.watch >= 0;
  Fd fd = open_directory(tree.top.get(), *path,
                         tree.follows_upper_layer() || was_watched ? O_PATH : O_RDONLY);
  if (!fd) return handle_failed_open(id, *path, errno);
  struct statx status{};
  check(statx(fd.get(), "", AT_EMPTY_PATH, STATX_NLINK | STATX_MNT_ID, &status),
        "look at a directory");
  const bool is_on_own_mount = status.stx_mnt_id == tree.mount_id;
  if (!is_on_own_mount && excluded_mounts_.contains(status.stx_mnt_id)) return table_.remove(id);
  if (tree.follows_upper_layer()) return visit_in_upper_layer(id, fd.get(), *path);

  if (!was_watched) directory.is_new = !is_first_walk() && !tree.area.is_shared;
  const bool is_leaf = tree.has_exact_link_counts && is_on_own_mount && status.stx_nlink == 2;
  if (!add_watch(id, fd.get()) || (is_first_walk() && is_leaf)) return;
  if (was_watched) fd = open_directory(fd.get(), "", O_RDONLY);
  if (fd) listing_ = Listing{id, *path, DirectoryReader(std::move(fd))};
}

void DirectoryScanner::visit_in_upper_layer(Id id, int directory, const std::string& path) {
  WatchTable::Directory& entry = table_.at(id);
  const Area& area = entry.tree->area;
  Fd upper = open_directory(area.upper, path, O_RDONLY);
  if (!upper) return handle_failed_open(id, path, errno);
  if (entry.watch < 0 || entry.is_new)
    entry.is_new = !is_first_walk() && !overlay::is_merged(area, upper.get());
  if (!add_watch(id, directory)) return;
  if (!entry.is_new) {
    entry.upper_watch = events_.add(upper.get(), IN_CREATE | IN_MOVED_TO, false);
    table_.set_owner(entry.upper_watch, id);
  }
  listing_ = Listing{id, path, DirectoryReader(std::move(upper))};
}

// Returns true if `id` has a new watch. The path may have been renamed and used again since the
// event that queued `id`, so the watch, and not the path, says which directory this is.
bool DirectoryScanner::add_watch(Id id, int directory) {
  constexpr int kMostVisits = 4;
  if (!has_room()) throw Error::from_errno(ENOSPC, "watch a directory");
  WatchTable::Directory& entry = table_.at(id);
  const int watch = events_.add(directory, entry.event_mask(events_.names_processes()), false);
  entry.failed_opens = 0;
  if (watch != entry.watch) entry.visits = 0;
  if (!is_first_walk() && ++entry.visits <= kMostVisits) recent_[0].push_back(id);
  if (watch == entry.watch) return false;
  if (const Id other = table_.owner_of(watch)) {
    const Fd there = table_.is_attached(other) ? table_.open(other, O_PATH) : Fd();
    if (there && status_of(there.get()).st_ino == status_of(directory).st_ino) {
      table_.remove(id);  // The directory is mounted twice, and the first place has its events.
      return false;
    }
    table_.clear_owner(watch);
    table_.unwatch(other);
    pending_.push_back(other);
    if (!table_.contains(id)) return false;
  }
  table_.unwatch(id);
  entry.watch = watch;
  table_.set_owner(watch, id);
  return true;
}

void DirectoryScanner::handle_failed_open(Id id, const std::string& path, int error) {
  constexpr int kMostFailedOpens = 3;
  WatchTable::Directory& directory = table_.at(id);
  const WatchedTree& tree = *directory.tree;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP || error == EAGAIN) {
    // The directory has gone, or an ancestor was renamed and that event has not been applied yet.
    if (!is_first_walk() && ++directory.failed_opens <= kMostFailedOpens)
      return retries_.push_back(id);
    return table_.remove(id);
  }
  // Nothing is lost in a directory that cannot be entered.
  if (error == EACCES &&
      faccessat(tree.top.get(), path.c_str(), X_OK, AT_EACCESS | AT_EMPTY_PATH) < 0)
    return;
  if (error != EACCES || !is_first_walk())
    throw Error::from_errno(error, "open a directory to watch it");
  unlisted_.push_back(join_path(tree.path, path));
}

void DirectoryScanner::list_next_entry(std::vector<FileEvent>& found) {
  using overlay::Difference;
  WatchTable::Directory& directory = table_.at(listing_->id);
  const std::optional<DirectoryReader::Entry> entry = listing_->reader.next();
  if (!entry) {
    // Inotify's creator is only a guess from the time of the event, too old for a later listing.
    if (!events_.names_processes()) directory.creator = {};
    return listing_.reset();
  }
  const bool is_directory = entry->type == DT_DIR;
  if (is_directory) queue_child(listing_->id, entry->name, directory.creator);
  if (is_first_walk()) return;

  WatchedTree& tree = *directory.tree;
  const std::string path = join_path(listing_->path, entry->name);
  const bool has_lower = tree.follows_upper_layer() && !directory.is_new;
  const Difference difference = has_lower
                                    ? overlay::difference_of(tree.area, listing_->reader.fd(), path)
                                    : Difference::kWritten;
  if (difference == Difference::kNone) return;
  const bool is_written = difference == Difference::kWritten;
  found.push_back(tree.event_at(path, is_written ? store::use::kWrite : store::use::kDelete,
                                directory.creator));
  if (has_lower) queue_lower_removal(tree, path, directory.creator);
  if (is_written && !is_directory) tree.remember_if_link(path, directory.creator, log_);
}

void DirectoryScanner::report_next_removal(std::vector<FileEvent>& found) {
  Removal& removal = removals_.front();
  std::set<std::string>& reported = removal.tree.removed_lower_directories;
  if (!removal.walk) {
    if (reported.contains(removal.path)) return removals_.pop_front();
    removal.walk.emplace(removal.tree.area, removal.path);
  }
  try {
    if (const std::optional<std::string> path = removal.walk->step()) {
      found.push_back(removal.tree.event_at(*path, store::use::kDelete, removal.actor));
      if (*path == removal.path) reported.insert(*path);
    }
    if (!removal.walk->is_done()) return;
  } catch (const Error& error) {
    log_.record_loss(error.what());
  }
  removals_.pop_front();
}

}  // namespace stockade::supervisor
