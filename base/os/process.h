#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"

namespace stockade {

// How a process ended: exactly one of the two is set.
struct Exit {
  std::optional<int> code;
  std::optional<int> signal;

  static Exit from(const siginfo_t& info);
};

// Owns a child process through its pidfd. Dropping it kills and reaps the child.
class Process {
 public:
  struct Options {
    uint64_t namespaces = 0;  // CLONE_NEW* flags.
    int cgroup = -1;          // A v2 cgroup to be born in.
  };

  // Runs `body` in a copy of this process, which must have one thread. The child exits with
  // what `body` returns, or with 125 if it throws.
  static Process start(const std::function<int()>& body, Options options);
  static Process start(const std::function<int()>& body) { return start(body, {}); }

  Process(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}
  Process(Process&&) = default;
  Process& operator=(Process&&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  int fd() const { return pidfd_.get(); }  // Readable once the child has ended.
  void kill(int signal = SIGKILL) const;
  Exit wait();
  uint64_t cpu_microseconds() const { return cpu_microseconds_; }  // Known after wait().

 private:
  pid_t pid_;
  Fd pidfd_;
  uint64_t cpu_microseconds_ = 0;
};

// Runs `job` in a short-lived child, which takes its memory with it. Its errors are thrown here.
Value in_child(const std::function<Value()>& job);

// Has the kernel kill this process when its parent dies. A change of ids undoes that, and the
// parent may be dead already, which the socket to it would show.
void die_with_parent(int socket_to_parent);

// `how` is as for sigprocmask. Returns the set.
sigset_t mask_signals(int how, const std::vector<int>& signals);
// Blocks `signals` and returns a non-blocking signalfd that delivers them.
Fd receive_signals(const std::vector<int>& signals);

// The null-terminated array that exec takes. It points into `words`.
std::vector<char*> exec_array(const std::vector<std::string>& words);

// The path of another of Stockade's programs; they are installed side by side.
std::string sibling_program(std::string_view name);

}  // namespace stockade
