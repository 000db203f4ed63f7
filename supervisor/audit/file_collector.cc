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
using Scope = DirectoryWatcher::Scope;

constexpr size_t kDangerousBacklog = 4096;  // The kernel queues 16,384.
constexpr size_t kMostInMemory = 65536;
constexpr size_t kEventsBetweenLooks = 256;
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
                             bool privileged, bool follows_names, Hooks hooks)
    : loop_(loop),
      log_(log),
      processes_(processes),
      follows_names_(follows_names),
      hooks_(std::move(hooks)),
      timer_(loop) {
  if (privileged) {
    fanotify_ = std::make_unique<Fanotify>(log, processes);
  } else {
    by_inotify_ = std::make_unique<DirectoryWatcher>(DirectoryEvents::inotify({}), log);
  }
}

void FileCollector::watch(const View& view) {
  proc_ = view.proc;
  if (follows_names_) watch_areas(view);
  if (fanotify_) fanotify_->watch(view.root, view.init);
  is_watching_ = true;
  timer_.after(0ms, [this] { collect_or_wait(); });
}

void FileCollector::watch_areas(const View& view) {
  if (!by_inotify_) {
    by_inotify_ = std::make_unique<DirectoryWatcher>(
        DirectoryEvents::inotify(view.identity.first_leased_id), log_);
  }
  std::vector<std::pair<Area, ResolvedPath>> areas;
  std::map<std::string, Area> all = view.areas;
  all.try_emplace(kSharedMemory, Area{.path = kSharedMemory});
  for (auto& [path, area] : all) {
    ResolvedPath top = look_up(view.root, path, true, 0);
    if (top.error == ENOENT || top.error == ENOTDIR) continue;  // Another mount lies over it.
    if (top.error != 0) throw Error::from_errno(top.error, format("find {} for the audit", path));
    area.has_user_marks = area.has_user_marks || !fanotify_;
    by_inotify_->avoid(top.fd.get());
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

void FileCollector::add_area(const Area& area, const std::string& path, int top, const View& view) {
  const bool is_workspace = area.path == view.workspace;
  if (!fanotify_) {
    const bool is_image = !area.is_granted && area.upper >= 0;
    const bool needs_walk = area.is_writable && area.upper < 0;
    const size_t most = is_workspace || needs_walk ? SIZE_MAX : kMostDirectoriesOfGrant;
    if (!is_image && area.may_be_walked &&
        by_inotify_->add(area, path, top, Scope::kOpensToo, most))
      return coverage_.watched.push_back(area.path);
    coverage_.unwatched.push_back(area.path);
    if (is_workspace || needs_walk) lose_area(area);
    if (needs_walk) return;
  }
  if (!area.is_writable || (area.is_shared && add_shared_area(area, path, top))) return;
  if (!by_inotify_->add(area, path, top, Scope::kChanges, SIZE_MAX)) lose_area(area);
}

void FileCollector::lose_area(const Area& area) {
  log_.lose(
      format("{} has too many directories to watch: raise fs.inotify.max_user_watches", area.path),
      0);
}

// If this queue cannot be had, inotify serves, and its events in shared areas are marked as
// uncertain.
void FileCollector::open_shared_queue(const std::vector<std::pair<Area, ResolvedPath>>& areas) {
  try {
    by_fanotify_ = std::make_unique<DirectoryWatcher>(DirectoryEvents::fanotify(processes_), log_);
  } catch (const Error& error) {
    if (error.code() != EMFILE) throw;
    return;
  }
  for (const auto& [area, top] : areas) by_fanotify_->avoid(top.fd.get());
}

// False if its file system cannot name files by handle, as a subvolume of btrfs cannot.
bool FileCollector::add_shared_area(const Area& area, const std::string& path, int top) {
  if (!by_fanotify_) return false;
  try {
    if (!by_fanotify_->add(area, path, top, Scope::kChanges, SIZE_MAX)) lose_area(area);
    return true;
  } catch (const Error& error) {
    if (error.code() != EOPNOTSUPP && error.code() != EXDEV && error.code() != ENODEV) throw;
    return false;
  }
}

std::vector<DirectoryWatcher*> FileCollector::watchers() const {
  std::vector<DirectoryWatcher*> all = {by_fanotify_.get(), by_inotify_.get()};
  std::erase(all, nullptr);
  return all;
}

// Waking the supervisor for each event would cost the task more than its calls do, so a busy task
// is read by the clock. The loop is woken by any descriptor that it knows of.
void FileCollector::collect_or_wait() {
  watches_.clear();
  if (drain()) return;
  if (fanotify_) watches_.emplace_back(loop_, fanotify_->fd());
  for (const DirectoryWatcher* watcher : watchers()) watches_.emplace_back(loop_, watcher->fd());
  for (Watch& watch : watches_) {
    watch.when_readable([this] {
      hooks_.on_activity();
      collect_or_wait();
    });
  }
}

size_t FileCollector::read_names() {
  size_t waiting = 0;
  for (DirectoryWatcher* watcher : watchers()) waiting += watcher->read();
  return waiting;
}

bool FileCollector::drain() {
  if (!is_watching_ || !collect()) return false;
  watches_.clear();
  timer_.after(5ms, [this] { collect_or_wait(); });
  return true;
}

bool FileCollector::collect() {
  const auto hold_if = [&](bool is_behind) {
    if (is_behind && !std::exchange(is_holding_, true)) hooks_.hold(true);
  };
  std::vector<FileEvent> opens;
  const size_t due = fanotify_ ? fanotify_->backlog() : 0;
  for (size_t taken = 0; taken < due; ++taken) {
    if (due > kEventsBetweenLooks && taken % kEventsBetweenLooks == 0)
      hold_if(read_names() > kMostInMemory || fanotify_->backlog() > kDangerousBacklog);
    fanotify_->take_one(opens);
  }
  for (size_t left = is_holding_ && fanotify_ ? fanotify_->backlog() : 0; left > 0; --left)
    fanotify_->take_one(opens);

  // Read after the opens, these include each rename that changed the path of one.
  hold_if(read_names() > kMostInMemory);
  const bool has_later_opens = fanotify_ && fanotify_->backlog() > 0;
  DirectoryWatcher::Report names;
  bool has_news = by_fanotify_ && by_fanotify_->take(names);
  const size_t attributed = names.events.size();
  has_news = (by_inotify_ && by_inotify_->take(names)) || has_news;
  if ((is_frozen_ || idleness_) && names.events.size() > attributed) {
    const bool was_idle =
        is_frozen_ || (idleness_ && !idleness_->empty() && *idleness_ == idleness_of(proc_));
    for (FileEvent& event : std::span(names.events).subspan(attributed))
      event.actor = {was_idle ? Actor::Kind::kOutsider : Actor::Kind::kUnknown};
  }
  for (const auto& [path, old] : names.old_names) recent_names_[path] = old;
  size_t steps = 0;
  for (auto* events : {&opens, &names.events}) {
    for (const FileEvent& event : *events) {
      if (++steps % kEventsBetweenLooks == 0)
        hold_if(read_names() > kMostInMemory ||
                (fanotify_ && fanotify_->backlog() > kDangerousBacklog));
      if (events == &opens) {
        record_open(event);
      } else {
        record(event);
      }
    }
  }
  recent_names_.clear();
  if (has_later_opens) recent_names_ = std::move(names.old_names);
  if (is_holding_) hooks_.hold(false);
  is_holding_ = false;
  return due > 0 || has_news;
}

// Fanotify gives the path that a file has when its event is read. So a read counts under each name
// that the file has had since the last look, or a rename could hide which file was read.
void FileCollector::record_open(FileEvent open) {
  constexpr int kMostRenames = 16;
  // Where others can remove a file too, only the watches tell who did.
  if ((open.bits & store::use::kDelete) && follows_names_ && !is_shared(open.path))
    log_.file(open.path, store::use::kDelete, std::nullopt);
  open.bits &= ~store::use::kDelete;
  record(open);
  open.bits &= store::use::kRead | store::use::kOpen | store::use::kExec;
  for (int renames = 0; open.bits != 0 && renames < kMostRenames; ++renames) {
    open.path = earlier_path(open.path, recent_names_);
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
  if (event.actor.kind == Actor::Kind::kOutsider) return;
  if (event.actor.kind == Actor::Kind::kUnknown) return log_.uncertain_file(event.path, event.bits);
  log_.file(event.path, event.bits, event.actor.pid);
}

void FileCollector::expect_outsider() {
  if (!is_watching_ || idleness_) return;
  drain();
  idleness_ = idleness_of(proc_);
}

void FileCollector::await_outsider(pid_t pid) {
  if (!is_watching_ || outsiders_.contains(pid)) return;
  expect_outsider();
  const auto on_end = [this, pid] {
    drain();
    outsiders_.erase(pid);
    if (outsiders_.empty()) idleness_.reset();
  };
  Fd pidfd(syscall(SYS_pidfd_open, pid, 0));
  if (!pidfd) return on_end();
  Outsider& outsider = outsiders_[pid];
  outsider.pidfd = std::move(pidfd);
  outsider.watch = std::make_unique<Watch>(loop_, outsider.pidfd.get());
  outsider.watch->when_readable(on_end);
}

void FileCollector::set_frozen(bool is_frozen) {
  if (is_holding_ || is_frozen == is_frozen_) return;
  drain();
  is_frozen_ = is_frozen;
}

void FileCollector::allow_lease(pid_t thread, int fd) {
  if (!fanotify_) return;
  std::optional<FileEvent> open = fanotify_->ignore(thread, fd);
  drain();
  if (!open) return;
  if (!follows_names_) open->bits |= store::use::kWrite;  // No watch would tell of a later write.
  record(*open);
}

void FileCollector::finish() {
  if (!is_watching_) return;
  constexpr int kMostRounds = 8;  // The host may go on changing what it shares.
  for (int round = 0; round < kMostRounds && drain(); ++round) {
  }
  DirectoryWatcher::Report found;
  try {
    for (DirectoryWatcher* watcher : watchers()) watcher->finish(found);
  } catch (const Error& error) {
    log_.lose(error.what());
  }
  for (const FileEvent& event : found.events) record(event);
  stop_listening();
}

void FileCollector::stop_listening() {
  is_watching_ = false;
  timer_.cancel();
  watches_.clear();
  outsiders_.clear();
}

void FileCollector::stop() {
  stop_listening();
  if (fanotify_) fanotify_->stop();
  for (DirectoryWatcher* watcher : watchers()) watcher->stop();
}

}  // namespace stockade::supervisor
