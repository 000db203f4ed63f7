#include "supervisor/audit/file_collector.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "supervisor/audit/lookup.h"
#include "supervisor/audit/task_proc.h"

namespace stockade::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr size_t kDangerousBacklog = 4096;  // The kernel queues 16,384.
constexpr size_t kMostInMemory = 65536;
constexpr size_t kEventsBetweenChecks = 256;
// The most directories to watch in a grant whose changes are found without watches. More would slow
// each start.
constexpr size_t kMostDirectoriesOfGrant = 2000;
constexpr const char* kSharedMemory = "/dev/shm";

// The path that `path` had before it, or a directory above it, was renamed. Empty if there is none.
std::string earlier_path(const std::string& path,
                         const std::unordered_map<std::string, std::string>& old_names) {
  if (old_names.empty()) return {};
  for (std::string top = path; top.size() > 1; top = parent_path(top)) {
    if (const auto old = old_names.find(top); old != old_names.end())
      return old->second + path.substr(top.size());
  }
  return {};
}

}  // namespace

FileCollector::FileCollector(EventLoop& loop, AuditLog& log, ProcessTable& processes,
                             bool privileged, bool watches_directories, Hooks hooks)
    : loop_(loop),
      log_(log),
      processes_(processes),
      watches_directories_(watches_directories),
      hooks_(std::move(hooks)),
      timer_(loop) {
  if (privileged) {
    fanotify_ = std::make_unique<Fanotify>(log, processes);
  } else {
    by_inotify_ = make_watcher(DirectoryEvents::inotify({}));
  }
}

std::unique_ptr<DirectoryWatcher> FileCollector::make_watcher(
    std::unique_ptr<DirectoryEvents> events) {
  return std::make_unique<DirectoryWatcher>(std::move(events), log_,
                                            [this] { return guess_actor(); });
}

void FileCollector::watch(const TaskView& view) {
  proc_ = view.proc;
  if (watches_directories_) watch_areas(view);
  if (fanotify_) fanotify_->watch(view.root, view.init);
  is_watching_ = true;
  timer_.after(0ms, [this] { take_turn(); });
}

void FileCollector::watch_late_grant(int mount, const std::string& path) {
  is_shared_[path] = false;
  if (by_inotify_) by_inotify_->exclude_mount(mount);
  if (fanotify_) return fanotify_->watch_mount(mount, path);
  const Area area{.path = path, .is_writable = false, .is_granted = true};
  if (!by_inotify_->add(area, path, mount, WatchScope::kChangesAndOpens, kMostDirectoriesOfGrant))
    report_too_large(area);
}

void FileCollector::watch_areas(const TaskView& view) {
  if (!by_inotify_)
    by_inotify_ = make_watcher(DirectoryEvents::inotify(view.identity.first_leased_id));
  std::vector<std::pair<Area, ResolvedPath>> areas;
  std::map<std::string, Area> all = view.areas;
  all.try_emplace(kSharedMemory, Area{.path = kSharedMemory});
  for (auto& [path, area] : all) {
    ResolvedPath top = look_up(view.root, path, true, 0);
    if (top.error == ENOENT || top.error == ENOTDIR) continue;  // Another mount lies over it.
    if (top.error != 0) throw Error::from_errno(top.error, format("find {} for the audit", path));
    area.has_user_marks = area.has_user_marks || !fanotify_;
    by_inotify_->exclude_mount(top.fd.get());
    is_shared_[top.path] = area.is_shared;
    areas.emplace_back(std::move(area), std::move(top));
  }
  // Watch the workspace first, in case the watches run out.
  std::ranges::stable_partition(areas,
                                [&](const auto& a) { return a.first.path == view.workspace; });
  for (const auto& [area, top] : areas) {
    if (fanotify_ && area.is_shared && area.is_writable && !by_fanotify_) open_shared_queue(areas);
    add_area(area, top.path, top.fd.get(), view);
  }
  for (const std::string& path : by_inotify_->unlisted()) coverage_.unwatched.push_back(path);
}

void FileCollector::add_area(const Area& area, const std::string& path, int top,
                             const TaskView& view) {
  if (!fanotify_) {
    const bool is_image = !area.is_granted && area.path == "/";
    // Without an upper layer to follow, even the changes need a watch on every directory.
    const bool needs_walk = area.is_writable && area.upper < 0;
    const bool is_required =
        area.path == view.workspace || needs_walk || (!area.is_granted && !is_image);
    if (!is_image && area.may_be_walked &&
        by_inotify_->add(area, path, top, WatchScope::kChangesAndOpens,
                         is_required ? SIZE_MAX : kMostDirectoriesOfGrant))
      return coverage_.watched.push_back(area.path);
    coverage_.unwatched.push_back(area.path);
    if (is_required) report_too_large(area);
    if (needs_walk) return;
  }
  if (!area.is_writable || (area.is_shared && add_shared_area(area, path, top))) return;
  if (!by_inotify_->add(area, path, top, WatchScope::kChanges, SIZE_MAX)) report_too_large(area);
}

void FileCollector::report_too_large(const Area& area) {
  log_.record_loss(
      format("{} has too many directories to watch: raise fs.inotify.max_user_watches", area.path),
      0);
}

// If no fanotify group is left, inotify watches the shared areas too, and its events there are
// uncertain.
void FileCollector::open_shared_queue(const std::vector<std::pair<Area, ResolvedPath>>& areas) {
  try {
    by_fanotify_ = make_watcher(DirectoryEvents::fanotify(processes_));
  } catch (const Error& error) {
    if (error.code() != EMFILE) throw;
    return;
  }
  for (const auto& [area, top] : areas) by_fanotify_->exclude_mount(top.fd.get());
}

// Returns false if the area's file system cannot name files by handle, as a subvolume of btrfs
// cannot.
bool FileCollector::add_shared_area(const Area& area, const std::string& path, int top) {
  if (!by_fanotify_) return false;
  try {
    if (!by_fanotify_->add(area, path, top, WatchScope::kChanges, SIZE_MAX)) report_too_large(area);
    return true;
  } catch (const Error& error) {
    if (!DirectoryEvents::means_unsupported(error.code())) throw;
    return false;
  }
}

std::vector<DirectoryWatcher*> FileCollector::watchers() const {
  std::vector<DirectoryWatcher*> all = {by_fanotify_.get(), by_inotify_.get()};
  std::erase(all, nullptr);
  return all;
}

bool FileCollector::is_scanning() const {
  return std::ranges::any_of(watchers(), &DirectoryWatcher::is_scanning);
}

// Waking the supervisor for each event would cost the task more than its calls do. So a busy task
// is polled on a timer, and the queues are registered with the loop only while they are empty.
void FileCollector::take_turn() {
  watches_.clear();
  if (step() || !waiters_.empty()) {
    schedule_turn();
    while (!waiters_.empty() && waiters_.front().pass <= passes_ - (is_scanning() ? 1 : 0)) {
      const Waiter waiter = std::move(waiters_.front());
      waiters_.pop_front();
      if (!waiter.owner.expired()) waiter.callback();
    }
    return;
  }
  if (fanotify_) watches_.emplace_back(loop_, fanotify_->fd());
  for (const DirectoryWatcher* watcher : watchers()) watches_.emplace_back(loop_, watcher->fd());
  for (Watch& watch : watches_) {
    watch.when_readable([this] {
      hooks_.on_activity();
      take_turn();
    });
  }
}

void FileCollector::schedule_turn() {
  watches_.clear();
  timer_.after(is_scanning() || !waiters_.empty() ? 0ms : 5ms, [this] { take_turn(); });
}

void FileCollector::collect() {
  if (!is_watching_) return;
  // A turn is due at once. Setting the timer again on each call could keep that turn from coming.
  if (is_scanning() || !waiters_.empty()) return read_queues();
  if (step()) schedule_turn();
}

void FileCollector::when_caught_up(std::weak_ptr<void> owner, EventLoop::Callback callback) {
  const uint64_t pass = passes_ + 1;  // A pass that has begun may lack the latest events.
  collect();
  if (!is_watching_ || (passes_ == pass && !is_scanning())) return callback();
  waiters_.push_back({pass, std::move(owner), std::move(callback)});
}

// Starts a pass if none is going on, and does a bounded part of its listing. Returns false if there
// was nothing to do.
bool FileCollector::step() {
  const bool has_opens = fanotify_ && fanotify_->backlog() > 0;
  read_queues();
  const bool has_work = is_scanning() || start_pass() || has_opens;
  for (DirectoryWatcher* watcher : watchers()) {
    std::vector<FileEvent> found = watcher->scan();
    // If the task has run meanwhile, it may have added to a directory that another process made.
    const auto is_external = [](const FileEvent& event) {
      return event.actor.kind == Actor::Kind::kExternal;
    };
    const bool is_in_doubt = watcher == by_inotify_.get() &&
                             std::ranges::any_of(found, is_external) && !has_stayed_idle();
    for (FileEvent& event : found) {
      if (is_in_doubt && is_external(event)) event.actor = {Actor::Kind::kUnknown};
      record(event);
    }
  }
  if (is_throttling_ && !is_scanning() && opens_.empty()) {
    hooks_.freeze(false);
    is_throttling_ = false;
  }
  return has_work;
}

// Reads the directory events last, so that they include each rename that changed an open's path.
void FileCollector::read_queues() {
  const size_t due = fanotify_ ? fanotify_->backlog() : 0;
  for (size_t taken = 0; taken < due; ++taken) {
    if (due > kEventsBetweenChecks && taken % kEventsBetweenChecks == 0) freeze_if_behind();
    fanotify_->read_one(opens_);
  }
  for (size_t left = is_throttling_ && fanotify_ ? fanotify_->backlog() : 0; left > 0; --left)
    fanotify_->read_one(opens_);
  freeze_if_behind();
}

// Reads the directory events into memory, and freezes the task before any queue can overflow.
void FileCollector::freeze_if_behind() {
  size_t in_memory = opens_.size();
  for (DirectoryWatcher* watcher : watchers()) in_memory += watcher->read();
  if (is_throttling_ || is_frozen_) return;
  is_throttling_ =
      in_memory > kMostInMemory || (fanotify_ && fanotify_->backlog() > kDangerousBacklog);
  if (is_throttling_) hooks_.freeze(true);
}

// Records the events that have been read. Returns false if there was nothing to do.
bool FileCollector::start_pass() {
  ++passes_;
  const std::vector<FileEvent> opens = std::exchange(opens_, {});
  const bool has_later_opens = fanotify_ && fanotify_->backlog() > 0;
  DirectoryWatcher::Report names;
  bool has_work = !opens.empty();
  for (DirectoryWatcher* watcher : watchers()) has_work |= watcher->start_pass(names);
  for (const auto& [path, old] : names.old_names) old_names_[path] = old;
  size_t recorded = 0;
  for (const FileEvent& open : opens) {
    if (++recorded % kEventsBetweenChecks == 0) freeze_if_behind();
    record_open(open);
  }
  for (const FileEvent& event : names.events) {
    if (++recorded % kEventsBetweenChecks == 0) freeze_if_behind();
    record(event);
  }
  old_names_.clear();
  if (has_later_opens) old_names_ = std::move(names.old_names);
  return has_work;
}

bool FileCollector::has_stayed_idle() const {
  return !idle_snapshot_.empty() && idle_snapshot_ == scheduling_snapshot(proc_);
}

// Inotify names no process, so this goes by what the task could do when the events were read.
Actor FileCollector::guess_actor() const {
  // One freeze may follow another too closely for the report of it to be trusted.
  if (is_frozen_ && is_throttling_) return {Actor::Kind::kUnknown};
  if (is_frozen_) return {Actor::Kind::kExternal};
  if (!has_external_process_) return {Actor::Kind::kTask};
  return {has_stayed_idle() ? Actor::Kind::kExternal : Actor::Kind::kUnknown};
}

// Fanotify gives the path that a file has when its event is read. So a read counts under each name
// that the file has had since the last pass, or a rename could hide which file was read.
void FileCollector::record_open(FileEvent open) {
  constexpr int kMostRenames = 16;
  // Where others can remove a file too, only the directory watches say who did.
  if ((open.bits & store::use::kDelete) && watches_directories_ && !is_shared(open.path))
    log_.file(open.path, store::use::kDelete, std::nullopt);
  open.bits &= ~store::use::kDelete;
  record(open);
  open.bits &= store::use::kRead | store::use::kOpen | store::use::kExec;
  for (int renames = 0; open.bits != 0 && renames < kMostRenames; ++renames) {
    open.path = earlier_path(open.path, old_names_);
    if (open.path.empty()) return;
    record(open);
  }
}

bool FileCollector::is_shared(const std::string& path) const {
  const auto holder = std::find_if(is_shared_.rbegin(), is_shared_.rend(), [&](const auto& area) {
    return path_within(path, area.first).has_value();
  });
  return holder == is_shared_.rend() || holder->second;
}

void FileCollector::record(const FileEvent& event) {
  if (event.actor.kind == Actor::Kind::kExternal) return;
  if (event.actor.kind == Actor::Kind::kUnknown) return log_.uncertain_file(event.path, event.bits);
  log_.file(event.path, event.bits, event.actor.pid);
}

void FileCollector::expect_external_process() {
  if (!is_watching_ || has_external_process_) return;
  collect();
  has_external_process_ = true;
  // A new snapshot would vouch for directories that were made before it and are still unlisted.
  idle_snapshot_ = is_scanning() ? "" : scheduling_snapshot(proc_);
}

void FileCollector::track_external_process(pid_t pid) {
  if (!is_watching_ || external_processes_.contains(pid)) return;
  expect_external_process();
  const auto on_end = [this, pid] {
    collect();
    external_processes_.erase(pid);
    has_external_process_ = !external_processes_.empty();
  };
  Fd pidfd(syscall(SYS_pidfd_open, pid, 0));
  if (!pidfd) return on_end();
  ExternalProcess& process = external_processes_[pid];
  process.pidfd = std::move(pidfd);
  process.watch = std::make_unique<Watch>(loop_, process.pidfd.get());
  process.watch->when_readable(on_end);
}

// The queued events are read first, so that they count under the state in which they happened.
void FileCollector::set_frozen(bool is_frozen) {
  if (!is_watching_ || is_frozen == is_frozen_) return;
  if (is_throttling_) {
    freeze_if_behind();  // Hooks::freeze may lead here, and a step must not start within another.
  } else {
    collect();
  }
  is_frozen_ = is_frozen;
}

void FileCollector::allow_lease(pid_t thread, int fd) {
  if (!fanotify_) return;
  std::optional<FileEvent> open = fanotify_->ignore(thread, fd);
  collect();
  if (!open) return;
  if (!watches_directories_) open->bits |= store::use::kWrite;  // A later write would not be seen.
  record(*open);
}

void FileCollector::finish() {
  if (!is_watching_) return;
  constexpr uint64_t kMostPasses = 8;  // The host may go on changing what it shares.
  for (const uint64_t last = passes_ + kMostPasses; step() && (is_scanning() || passes_ < last);) {
  }
  std::vector<FileEvent> found;
  try {
    for (DirectoryWatcher* watcher : watchers()) watcher->finish(found);
  } catch (const Error& error) {
    log_.record_loss(error.what());
  }
  for (const FileEvent& event : found) record(event);
  stop_listening();
}

void FileCollector::stop_listening() {
  is_watching_ = false;
  timer_.cancel();
  watches_.clear();
  waiters_.clear();
  external_processes_.clear();
}

void FileCollector::stop() {
  stop_listening();
  if (fanotify_) fanotify_->stop();
  for (DirectoryWatcher* watcher : watchers()) watcher->stop();
}

}  // namespace stockade::supervisor
