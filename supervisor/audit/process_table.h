#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "supervisor/audit/log.h"

namespace stockade::supervisor {

// Who caused an event.
struct Actor {
  enum class Kind : uint8_t {
    kTask,
    kOutsider,
    kUnknown,  // The task, the host or another task.
  };
  Kind kind = Kind::kTask;
  TaskPid pid;
};

// A use of a file, by its path inside.
struct FileEvent {
  std::string path;
  store::use::Bits bits = 0;
  Actor actor;
};

// Turns the host's ids of threads into the ids of processes that the task sees.
class ProcessTable {
 public:
  struct Known {
    TaskPid pid;
    pid_t on_host = 0;
    pid_t parent_on_host = 0;
    bool is_outsider = false;
    bool has_program = false;  // It has executed a program, as a subshell has not.
    std::chrono::steady_clock::time_point seen;
  };

  // Returns what is known of a thread's process; for one that has gone, what was last known. find()
  // may answer from a cache.
  Known find(pid_t thread);
  Known find_afresh(pid_t thread);
  // Says whether a process of the host is the task's. Call set_init() first.
  Actor identify(pid_t process);
  void set_init(pid_t init) { init_ = init; }
  void note_outsider(pid_t pid);
  void note_program(pid_t thread);
  TaskPid starter_of(const Known& process);  // The nearest ancestor that has executed a program.

 private:
  std::unordered_map<pid_t, Known> known_;
  pid_t init_ = 0;
  ino_t namespace_ = 0;  // Of the task's process ids, once it is needed.
};

// A held thread's memory, which its process may be changing. Each reader throws an Error with the
// errno that the call deserves, or with EPERM.
class ThreadMemory {
 public:
  explicit ThreadMemory(pid_t thread) : thread_(thread) {}

  bool is_readable() const;
  std::string bytes(uint64_t address, size_t size);
  std::string text(uint64_t address, size_t longest);
  std::vector<std::string> arguments(uint64_t address);

 private:
  std::string_view rest_of_page(uint64_t address);

  pid_t thread_;
  std::map<uint64_t, std::string> pages_;
};

}  // namespace stockade::supervisor
