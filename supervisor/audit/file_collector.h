#pragma once

#include <memory>

#include "sandbox/identity.h"
#include "supervisor/audit/directory_watcher.h"
#include "supervisor/audit/fanotify.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {

// Records what a task does to files, from the kernel's notifications, so that no call waits.
//
// With root, fanotify tells of each open on any mount, and watches on directories tell of changes
// to names. Without root there are only the watches, so the system's directories are left out.
class FileCollector {
 public:
  struct Hooks {
    // Freezes the task while it outruns the collector, or thaws it.
    std::function<void(bool)> hold;
    EventLoop::Callback on_activity;
  };
  struct View {
    int root;
    int proc;  // The task's own.
    pid_t init;
    const sandbox::Identity& identity;
    const std::map<std::string, Area>& areas;
    const std::string& workspace;
  };
  // Paths inside the task. Opens are recorded beneath `watched`, except beneath `unwatched`.
  struct Coverage {
    std::vector<std::string> watched;
    std::vector<std::string> unwatched;
  };

  // Throws if the kernel has no queue to give. Without `follows_names`, renames and removals are
  // left to the audit of held calls.
  FileCollector(EventLoop& loop, AuditLog& log, ProcessTable& processes, bool privileged,
                bool follows_names, Hooks hooks);

  bool sees_every_open() const { return fanotify_ != nullptr; }

  // Before the task's first program runs.
  void watch(const View& view);
  // Meaningless if sees_every_open().
  const Coverage& coverage() const { return coverage_; }
  // Records all that has happened so far. Returns false if nothing has.
  bool drain();
  // A process outside the task is about to use the task's mounts. Inotify cannot tell the two
  // apart, so until it ends, events are dropped if the task is idle, and otherwise uncertain.
  void expect_outsider();
  void await_outsider(pid_t pid);
  // What happens while the task is frozen, such as a checkpoint's reading, is not its doing.
  void set_frozen(bool is_frozen);
  // Call this before a thread takes a write lease on `fd`, which fanotify would otherwise break.
  void allow_lease(pid_t thread, int fd);
  // Records the last events. Call it when the task's processes have gone.
  void finish();
  // Lets go of the task's mounts. Closing the queues takes milliseconds, and is left for last.
  void stop();

 private:
  struct Outsider {
    Fd pidfd;
    std::unique_ptr<Watch> watch;
  };

  void watch_areas(const View& view);
  void open_shared_queue(const std::vector<std::pair<Area, ResolvedPath>>& areas);
  void lose_area(const Area& area);
  void add_area(const Area& area, const std::string& path, int top, const View& view);
  bool add_shared_area(const Area& area, const std::string& path, int top);
  std::vector<DirectoryWatcher*> watchers() const;
  void collect_or_wait();
  bool collect();
  void stop_listening();
  size_t read_names();
  void record_open(FileEvent open);
  bool is_shared(const std::string& path) const;
  void record(const FileEvent& event);

  EventLoop& loop_;
  AuditLog& log_;
  ProcessTable& processes_;
  bool follows_names_;
  Hooks hooks_;
  std::unique_ptr<Fanotify> fanotify_;
  std::unique_ptr<DirectoryWatcher> by_inotify_;
  std::unique_ptr<DirectoryWatcher> by_fanotify_;  // With root, for what the host shares.
  std::map<std::string, bool> is_shared_;          // By each area's path.
  Coverage coverage_;
  int proc_ = -1;
  bool is_watching_ = false;
  bool is_holding_ = false;
  bool is_frozen_ = false;  // By something other than this collector.
  std::unordered_map<std::string, std::string>
      recent_names_;                     // Recent renames, to name queued opens.
  std::optional<std::string> idleness_;  // Set while a host process uses the task's mounts.
  std::map<pid_t, Outsider> outsiders_;
  Timer timer_;
  std::vector<Watch> watches_;
};

}  // namespace stockade::supervisor
