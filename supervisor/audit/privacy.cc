#include "supervisor/audit/privacy.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "supervisor/audit/lookup.h"

namespace stockade {
namespace {

constexpr const char* kUnopenedMark = "private-unopened";
constexpr size_t kMostNoted = 1000;

using Buffer = std::array<char, 16384>;

// A file could be moved or linked into a new directory before that is watched, so making one
// counts.
Value add_watches(int events, int root, const std::set<std::string>& paths) {
  Value watched = Object{};
  const auto add = [&](const Fd& fd, const std::string& path) {
    const int number = check(
        inotify_add_watch(events, proc_path(fd.get()).c_str(), IN_OPEN | IN_CREATE | IN_MOVED_TO),
        "watch {}", path);
    watched.add(std::to_string(number), path);
  };
  for (const std::string& top : paths) {
    const Fd fd = open_in_root(root, top);
    if (!fd && errno == ENOENT) continue;  // The task is not shown it.
    check(fd.get(), "find {}", top);
    add(fd, top);
    if (!S_ISDIR(status_of(fd.get()).st_mode)) continue;
    walk_tree(fd.get(), [&](const Entry& entry) {
      if (S_ISDIR(entry.status.st_mode))
        add(open_at(entry.parent, entry.name, O_PATH | O_NOFOLLOW), join_path(top, entry.path));
    });
  }
  return watched;
}

}  // namespace

void Privacy::mark_unopened(int layers) {
  replace_file(layers, kUnopenedMark, "");
}

void Privacy::forget_mark(int layers) {
  remove_tree(layers, kUnopenedMark);
}

Privacy::Privacy(EventLoop& loop, int root, const std::set<std::string>& paths, int layers,
                 Note note)
    : layers_(layers), note_(std::move(note)) {
  try {
    events_ = Fd(check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "use inotify"));
    const Value watched = in_child([&] { return add_watches(events_.get(), root, paths); });
    for (const auto& [number, path] : watched.members())
      watched_[parse_number<int>(number).value()] = path.text();
  } catch (const Error& error) {
    const char* limit = error.code() == EMFILE   ? "instances"
                        : error.code() == ENOSPC ? "watches"
                                                 : nullptr;
    throw error.at("files.private")
        .with_cure(limit ? format("raise fs.inotify.max_user_{} with sysctl", limit)
                         : "hide them instead");
  }
  for (Buffer own; read(events_.get(), own.data(), own.size()) > 0;) {
  }
  if (!status_at(layers, kUnopenedMark)) take("", "an earlier run may have opened one");
  watch_ = std::make_unique<Watch>(loop, events_.get());
  await_events();
}

void Privacy::await_events() {
  watch_->when_readable([this] {
    was_opened();
    noted_.size() < kMostNoted ? await_events() : watch_.reset();
  });
}

bool Privacy::was_opened() {
  int queued = 0;  // No more than these, or a busy task could keep the supervisor here.
  check(ioctl(events_.get(), FIONREAD, &queued), "look at inotify's queue");
  for (alignas(inotify_event) Buffer buffer; queued > 0;) {
    const ssize_t size =
        check(read(events_.get(), buffer.data(), buffer.size()), "read from inotify");
    queued -= static_cast<int>(size);
    for (ssize_t offset = 0; offset < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&buffer.at(offset));
      offset += static_cast<ssize_t>(sizeof *event + event->len);
      const std::string path = join_path(watched_[event->wd], event->len > 0 ? event->name : "");
      const bool is_directory = (event->mask & IN_ISDIR) != 0;
      if (event->mask & IN_Q_OVERFLOW) take("", "too much happened at once to tell");
      if ((event->mask & IN_OPEN) && !is_directory) take(path, "opened");
      if ((event->mask & (IN_CREATE | IN_MOVED_TO)) && is_directory)
        take(path, "made among private files");
    }
  }
  return !noted_.empty();
}

void Privacy::take(const std::string& path, const char* how) {
  if (noted_.empty()) forget_mark(layers_);
  if (noted_.size() < kMostNoted && noted_.insert(path).second)
    note_("private", {{"path", path}, {"how", how}});
}

}  // namespace stockade
