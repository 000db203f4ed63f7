#include "supervisor/audit/private_file_watch.h"

#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/root.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {
namespace {

constexpr size_t kMostNoted = 1000;

// A new directory, or a file that replaces a private path, has no watch. So each counts as an open.
constexpr uint32_t kNewEntry = IN_CREATE | IN_MOVED_TO;
constexpr uint32_t kReplacement = IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF;

Value add_watches(int events, int root, const PrivatePaths& paths) {
  Value watched = Value::Array{};
  const auto add = [&](const Fd& fd, const std::string& path, uint32_t mask) {
    watched.push(Value::Array{
        check(inotify_add_watch(events, proc_path(fd.get()).c_str(), mask | IN_MASK_ADD),
              "watch {}", path),
        path});
  };
  const auto add_tree = [&](const Fd& fd, const std::string& top, uint32_t mask) {
    add(fd, top, mask);
    if (!S_ISDIR(status_of(fd.get()).st_mode)) return;
    walk_tree(fd.get(), [&](const Entry& entry) {
      if (S_ISDIR(entry.status.st_mode))
        add(open_at(entry.parent, entry.name, O_PATH | O_NOFOLLOW), join_path(top, entry.path),
            mask);
    });
  };
  // An overlay shows what the host adds to its lower layer, but raises no event for it.
  for (const auto& [top, extent] : paths.on_host) {
    if (const Fd fd = open_if_present(AT_FDCWD, top, O_PATH | O_DIRECTORY | O_NOFOLLOW))
      add_tree(fd, top, kNewEntry);
  }
  for (const std::string& top : paths.inside) {
    const Fd fd = open_in_root(root, top);
    if (!fd && errno == ENOENT) continue;  // The path is hidden from the task.
    check(fd.get(), "find {}", top);
    add_tree(fd, top, IN_OPEN | kNewEntry);
    add(fd, top, kReplacement);
  }
  return watched;
}

}  // namespace

void PrivateFileWatch::mark_unopened(int layers) {
  replace_file(layers, store::kUnopenedMark, "");
}

void PrivateFileWatch::forget_mark(int layers) {
  remove_tree(layers, store::kUnopenedMark);
}

PrivateFileWatch::PrivateFileWatch(EventLoop& loop, int root, const PrivatePaths& paths, int layers,
                                   Note note)
    : layers_(layers), note_(std::move(note)) {
  try {
    events_ = DirectoryEvents::inotify({});
    const Value watched = in_child([&] { return add_watches(events_->fd(), root, paths); });
    for (const Value& watch : watched.items())
      watched_[watch.items().at(0).as<int>()] = watch.items().at(1).text();
  } catch (const Error& error) {
    const char* limit = error.code() == EMFILE   ? "instances"
                        : error.code() == ENOSPC ? "watches"
                                                 : nullptr;
    throw error.at("files.private")
        .with_cure(limit ? format("raise fs.inotify.max_user_{} with sysctl", limit)
                         : "hide them instead");
  }
  std::vector<DirectoryEvents::Event> own_opens;
  events_->read(own_opens);
  if (!status_at(layers, store::kUnopenedMark))
    note_opened("", "an earlier run may have opened one");
  watch_ = std::make_unique<Watch>(loop, events_->fd());
  await_events();
}

void PrivateFileWatch::await_events() {
  watch_->when_readable([this] {
    was_opened();
    if (noted_.size() < kMostNoted) return await_events();
    watch_.reset();
  });
}

bool PrivateFileWatch::was_opened() {
  std::vector<DirectoryEvents::Event> events;
  events_->read(events);
  for (const DirectoryEvents::Event& event : events) {
    const std::string path = join_path(watched_[event.watch], event.name);
    const bool is_directory = (event.mask & IN_ISDIR) != 0;
    if (event.mask & IN_Q_OVERFLOW) note_opened("", "too much happened at once to tell");
    if ((event.mask & IN_OPEN) && !is_directory) note_opened(path, "opened");
    if ((event.mask & kNewEntry) && is_directory) note_opened(path, "made among private files");
    if ((event.mask & kReplacement) && event.name.empty())
      note_opened(path, "changed, and perhaps replaced");
  }
  return !noted_.empty();
}

void PrivateFileWatch::note_opened(const std::string& path, const char* how) {
  if (noted_.empty()) forget_mark(layers_);
  if (noted_.size() < kMostNoted && noted_.insert(path).second)
    note_("private", {{"path", path}, {"how", how}});
}

}  // namespace stockade::supervisor
