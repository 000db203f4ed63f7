#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <unordered_map>

#include "supervisor/audit/log.h"

namespace stockade::supervisor {

// Who caused an event.
struct Actor {
  enum class Kind : uint8_t {
    kTask,
    kExternal,  // A process of the host or of another task.
    kUnknown,   // Either of those.
  };
  Kind kind = Kind::kTask;
  TaskPid pid;
};

// A use of a file, by its path inside the task.
struct FileEvent {
  std::string path;
  store::use::Bits bits = 0;
  Actor actor;
};

// Maps a thread's id on the host to its process, as the task sees it. It caches /proc/PID/status,
// so it also knows of processes that have just ended.
class ProcessTable {
 public:
  struct ProcessInfo {
    TaskPid pid;
    pid_t on_host = 0;
    pid_t parent_on_host = 0;
    bool is_external = false;
    bool has_executed = false;  // False for a fork that has not called execve, such as a subshell.
    std::chrono::steady_clock::time_point seen;
  };

  // Both return a thread's process, or its last known state if it has ended. Only find() may answer
  // from the cache.
  ProcessInfo find(pid_t thread);
  ProcessInfo reread(pid_t thread);
  // Says whether a process of the host is the task's. Call set_init() first.
  Actor identify(pid_t process);
  void set_init(pid_t init) { init_ = init; }
  void mark_external(pid_t pid);
  void mark_executed(pid_t thread);
  TaskPid starter_of(
      const ProcessInfo& process);  // The nearest ancestor that has executed a program.

 private:
  std::unordered_map<pid_t, ProcessInfo> cache_;
  pid_t init_ = 0;
  ino_t pid_namespace_ = 0;  // The task's pid namespace, once it has been looked up.
};

}  // namespace stockade::supervisor
