#include "supervisor/audit/directory_watcher.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <span>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {
namespace {

bool has_exact_link_counts(int directory) {
  struct statfs system{};
  check(fstatfs(directory, &system), "identify a file system");
  return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == TMPFS_MAGIC;
}

// A task can give a file any time, which nanoseconds_of() could overflow on.
int64_t in_nanoseconds(const timespec& time) {
  constexpr int64_t kLastSecond = (INT64_MAX / kNanosecondsPerSecond) - 1;
  return nanoseconds_of({std::clamp<int64_t>(time.tv_sec, 0, kLastSecond), time.tv_nsec});
}

// Uses the coarse clock, as file times do, so a later change never has an earlier time.
int64_t file_time_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return nanoseconds_of(now);
}

store::use::Bits use_of_event(const DirectoryEvents::Event& event, bool is_writable) {
  store::use::Bits bits = 0;
  if (event.mask & (IN_CREATE | IN_MOVED_TO)) bits |= store::use::kWrite;
  if (event.mask & (IN_DELETE | IN_MOVED_FROM)) bits |= store::use::kDelete;
  // Count a directory's open only from its own watch. The parent's watch also reports the
  // scanner's opens.
  if (event.mask & IN_ISDIR)
    return event.name.empty() && (event.mask & IN_OPEN) ? store::use::kRead : bits;
  if (event.mask & (IN_MODIFY | IN_CLOSE_WRITE)) bits |= store::use::kWrite;
  if (event.mask & IN_CLOSE_NOWRITE) bits |= store::use::kRead;
  if (event.mask & IN_OPEN) bits |= is_writable ? store::use::kOpen : store::use::kRead;
  return bits;
}

}  // namespace

DirectoryWatcher::DirectoryWatcher(std::unique_ptr<DirectoryEvents> events, AuditLog& log,
                                   std::function<Actor()> guess_actor)
    : events_(std::move(events)),
      log_(log),
      guess_actor_(std::move(guess_actor)),
      table_(*events_, log),
      scanner_(table_, *events_, log) {}

bool DirectoryWatcher::add(const Area& area, const std::string& path, int top, WatchScope scope,
                           size_t most) {
  const Id id = table_.add_top(trees_.emplace_back(WatchedTree{
      .area = area,
      .path = path,
      .top = duplicate(top),
      .scope = scope,
      .mount_id = mount_id_of(top),
      .watched_since = file_time_now(),
      .has_exact_link_counts = has_exact_link_counts(area.lower.size() == 1 ? area.lower[0] : top),
      .hides_actors = area.is_shared && !events_->names_processes()}));
  try {
    if (S_ISDIR(status_of(top).st_mode)) {
      scanner_.watch_whole_tree(id, most, [this] { read(); });
    } else {
      WatchTable::Directory& file = table_.at(id);
      const uint32_t mask = file.event_mask(events_->names_processes());
      file.watch = events_->add(top, mask & ~DirectoryEvents::kNameChanges, false);
      if (table_.owner_of(file.watch) == 0) table_.set_owner(file.watch, id);
    }
    drop_own_events();
    return true;
  } catch (const Error& error) {
    table_.remove(id);
    trees_.pop_back();
    drop_own_events();
    if (error.code() != ENOSPC) throw;
    return false;
  }
}

size_t DirectoryWatcher::read() {
  const size_t earlier = queue_.size();
  events_->read(queue_);
  if (!events_->names_processes() && queue_.size() > earlier) {
    const Actor actor = guess_actor_();
    for (Event& event : std::span(queue_).subspan(earlier)) event.actor = actor;
  }
  return queue_.size();
}

// Before the task's first program, only a change that the host made to a directory matters.
void DirectoryWatcher::drop_own_events() {
  read();
  std::erase_if(queue_, [](const Event& event) {
    return !(event.mask & IN_ISDIR) || !(event.mask & DirectoryEvents::kNameChanges);
  });
}

bool DirectoryWatcher::start_pass(Report& report) {
  constexpr size_t kEventsBetweenReads = 1024;
  if (queue_.empty() && !scanner_.has_retries() && moves_.empty() && older_moves_.empty())
    return false;
  size_t applied = 0;
  for (const Event& event : std::exchange(queue_, {})) {
    if (++applied % kEventsBetweenReads == 0) read();
    apply(event, report);
  }
  // A rename with no IN_MOVED_TO after two passes has led out of the watched trees.
  for (const auto& [cookie, move] : std::exchange(older_moves_, std::exchange(moves_, {})))
    table_.remove(move.directory);
  scanner_.start_pass();
  return true;
}

std::vector<FileEvent> DirectoryWatcher::scan() {
  constexpr int kMostSteps = 256;
  std::vector<FileEvent> found;
  for (int steps = 0; steps < kMostSteps && scanner_.has_work(); ++steps) scanner_.step(found);
  return found;
}

void DirectoryWatcher::apply(const Event& event, Report& report) {
  if (event.mask & IN_Q_OVERFLOW)
    return log_.record_loss("the kernel's queue of file events overflowed");
  const Id id = table_.owner_of(event.watch);
  if (id == 0) return;
  WatchedTree& tree = *table_.at(id).tree;
  if (event.watch == table_.at(id).upper_watch) {
    if ((event.mask & IN_ISDIR) && !event.name.empty())
      scanner_.queue_child(id, event.name, event.actor);
    return;
  }
  const store::use::Bits bits = use_of_event(event, tree.area.is_writable);
  const std::optional<std::string> directory = bits == 0 ? std::nullopt : table_.path_of(id);
  if (!directory) return;
  const std::string path = join_path(*directory, event.name);
  const FileEvent& use = report.events.emplace_back(tree.event_at(path, bits, event.actor));
  if (event.mask & IN_MOVED_FROM) moves_[event.cookie].path = use.path;
  if (event.mask & IN_MOVED_TO) {
    for (const auto* moves : {&moves_, &older_moves_}) {
      if (const auto move = moves->find(event.cookie); move != moves->end())
        report.old_names[use.path] = move->second.path;
    }
  }
  if (event.mask & IN_ISDIR) return apply_to_directory(id, path, event);
  if (event.mask & IN_CREATE) tree.remember_if_link(path, event.actor, log_);
  if ((event.mask & IN_MODIFY) && !event.name.empty()) count_modification(id);
}

void DirectoryWatcher::apply_to_directory(Id parent, const std::string& path, const Event& event) {
  WatchTable::Directory& above = table_.at(parent);
  const auto child = above.children.find(event.name);
  const Id id = child == above.children.end() ? 0 : child->second;
  if (event.mask & IN_MOVED_FROM) {
    moves_[event.cookie].directory = id;
    above.children.erase(event.name);
    scanner_.revisit_recent();
    // RENAME_EXCHANGE leaves another directory under the old name.
    scanner_.queue_child(parent, event.name, event.actor);
  }
  if (event.mask & IN_MOVED_TO) finish_move(parent, event);
  if (event.mask & IN_DELETE) {
    if (above.tree->follows_upper_layer() && !above.is_new)
      scanner_.queue_lower_removal(*above.tree, path, event.actor);
    table_.remove(id);
  }
  if (event.mask & IN_CREATE) scanner_.queue_child(parent, event.name, event.actor);
}

// Gives a renamed directory its new place in the table, so that it keeps its watches.
void DirectoryWatcher::finish_move(Id parent, const Event& event) {
  Id moved = 0;
  for (auto* moves : {&moves_, &older_moves_}) {
    if (const auto move = moves->extract(event.cookie)) moved = move.mapped().directory;
  }
  WatchTable::Directory& above = table_.at(parent);
  if (const auto old = above.children.find(event.name); old != above.children.end())
    table_.remove(old->second);
  // Events that were merged or lost could otherwise put a directory beneath itself.
  if (table_.is_at_or_beneath(parent, moved)) return;
  if (!table_.contains(moved) || table_.at(moved).tree != above.tree) {
    table_.remove(moved);
    return scanner_.queue_child(parent, event.name, event.actor);
  }
  WatchTable::Directory& directory = table_.at(moved);
  directory.parent = parent;
  directory.name = event.name;
  directory.creator = {event.actor.kind};
  above.children[event.name] = moved;
  scanner_.queue_visit(moved);
}

// Each write is an event, so two busy files could overflow the queue. A busy directory therefore
// loses IN_MODIFY, and finish() finds its later changes by their times.
void DirectoryWatcher::count_modification(Id id) {
  constexpr size_t kMostModifications = 2000;
  WatchTable::Directory& directory = table_.at(id);
  if (events_->names_processes() || ++directory.modifications != kMostModifications) return;
  const Fd fd = table_.open(id, O_PATH);
  if (!fd || events_->add(fd.get(), IN_CREATE, false) != directory.watch) return;
  directory.modifications_ignored_since = file_time_now();
  events_->add(fd.get(), directory.event_mask(false), true);
}

void DirectoryWatcher::finish(std::vector<FileEvent>& events) {
  for (const auto& [id, directory] : table_.all()) {
    const int64_t since = directory.modifications_ignored_since;
    const Fd fd = since != 0 ? table_.open(id, O_RDONLY) : Fd();
    if (!fd) continue;
    const std::string path = table_.path_of(id).value_or("");
    for (const std::string& name : list_directory(fd.get())) {
      const std::optional<struct stat> status = status_at(fd.get(), name);
      if (status && S_ISREG(status->st_mode) &&
          std::min(in_nanoseconds(status->st_mtim), in_nanoseconds(status->st_ctim)) >= since)
        events.push_back(directory.tree->event_at(join_path(path, name), store::use::kWrite, {}));
    }
  }
  for (const WatchedTree& tree : trees_) tree.find_link_originals(events);
}

void DirectoryWatcher::stop() {
  scanner_.drop_work();
  trees_.clear();
}

}  // namespace stockade::supervisor
