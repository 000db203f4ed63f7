#pragma once

#include <deque>
#include <memory>

#include "sandbox/identity.h"
#include "supervisor/audit/directory_watcher.h"
#include "supervisor/audit/fanotify.h"
#include "supervisor/audit/lookup.h"

namespace stockade::supervisor {

// Records what a task does to files, from the kernel's notifications, so that no call waits.
//
// With root, fanotify reports each open on any mount, and watches on directories report changes to
// names. Without root there are only the watches, so the system's directories are left out.
//
// The collector works in passes. A pass records the events that are queued, and then lists the
// directories that they brought or took away. A long listing is spread over many turns of the loop.
class FileCollector {
 public:
  struct Hooks {
    // Freezes the task while its events come faster than they are recorded, or thaws it.
    std::function<void(bool)> freeze;
    EventLoop::Callback on_activity;
  };
  struct TaskView {
    int root;
    int proc;  // The task's own /proc.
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

  // Throws if the kernel refuses a queue. Without `watches_directories`, renames and removals are
  // left to the CallRecorder.
  FileCollector(EventLoop& loop, AuditLog& log, ProcessTable& processes, bool privileged,
                bool watches_directories, Hooks hooks);

  bool sees_every_open() const { return fanotify_ != nullptr; }

  // Walks the areas to set their watches. Call it before the loop and the first program run.
  void watch(const TaskView& view);
  // Watches a read-only mount that is about to be attached at `path`.
  void watch_late_grant(int mount, const std::string& path);
  // Meaningless if sees_every_open().
  const Coverage& coverage() const { return coverage_; }
  // Empties the kernel's queues. Everything so far is then recorded, unless a long listing is due.
  void collect();
  // Calls back once everything so far is recorded and each new directory is watched. Usually that
  // is before this returns. There is no call after `owner` has expired, or after finish().
  void when_caught_up(std::weak_ptr<void> owner, EventLoop::Callback callback);
  // A process outside the task is about to use the task's mounts. Inotify cannot tell it from the
  // task, so until it ends, events are dropped if the task is idle, and are otherwise uncertain.
  void expect_external_process();
  void track_external_process(pid_t pid);
  // What happens while the task is frozen, such as a checkpoint's reading, is not recorded.
  void set_frozen(bool is_frozen);
  // Call this before a thread takes a write lease on `fd`, which fanotify would otherwise break.
  void allow_lease(pid_t thread, int fd);
  // Records the last events, and blocks until that is done. Call it when the task's processes have
  // gone.
  void finish();
  // Releases the task's mounts. Closing the queues takes milliseconds, and is left to the
  // destructor.
  void stop();

 private:
  struct ExternalProcess {
    Fd pidfd;
    std::unique_ptr<Watch> watch;
  };
  struct Waiter {
    uint64_t pass;  // The pass that must have ended.
    std::weak_ptr<void> owner;
    EventLoop::Callback callback;
  };

  std::unique_ptr<DirectoryWatcher> make_watcher(std::unique_ptr<DirectoryEvents> events);
  void watch_areas(const TaskView& view);
  void open_shared_queue(const std::vector<std::pair<Area, ResolvedPath>>& areas);
  void report_too_large(const Area& area);
  void add_area(const Area& area, const std::string& path, int top, const TaskView& view);
  bool add_shared_area(const Area& area, const std::string& path, int top);
  std::vector<DirectoryWatcher*> watchers() const;

  bool is_scanning() const;
  void take_turn();
  void schedule_turn();
  bool step();
  bool start_pass();
  void read_queues();
  void freeze_if_behind();
  void stop_listening();

  bool has_stayed_idle() const;
  Actor guess_actor() const;
  void record_open(FileEvent open);
  bool is_shared(const std::string& path) const;
  void record(const FileEvent& event);

  EventLoop& loop_;
  AuditLog& log_;
  ProcessTable& processes_;
  bool watches_directories_;
  Hooks hooks_;
  std::unique_ptr<Fanotify> fanotify_;
  std::unique_ptr<DirectoryWatcher> by_inotify_;
  std::unique_ptr<DirectoryWatcher> by_fanotify_;  // With root, for what the host shares.
  std::map<std::string, bool> is_shared_;          // By each area's path.
  Coverage coverage_;
  int proc_ = -1;
  bool is_watching_ = false;
  bool is_throttling_ = false;  // This collector has asked for the task to be frozen.
  bool is_frozen_ = false;

  uint64_t passes_ = 0;           // How many have started.
  std::vector<FileEvent> opens_;  // Read from fanotify, for the next pass.
  // The old path of what was renamed lately, by its new path.
  std::unordered_map<std::string, std::string> old_names_;
  std::deque<Waiter> waiters_;

  bool has_external_process_ = false;
  std::string idle_snapshot_;  // From when the last external process came.
  std::map<pid_t, ExternalProcess> external_processes_;
  Timer timer_;
  std::vector<Watch> watches_;
};

}  // namespace stockade::supervisor
