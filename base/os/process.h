#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/fd.h"
#include "base/value.h"

// Child processes and signals.
namespace stockade {

// How a process ended. Exactly one of the two members has a value.
struct Exit {
  std::optional<int> code;
  std::optional<int> signal;

  static Exit from(const siginfo_t& info);
};

// Owns a child process through its pidfd. The destructor kills and reaps the child, unless wait()
// has reaped it.
class Process {
 public:
  struct Options {
    uint64_t namespaces = 0;  // CLONE_NEW* flags.
    int cgroup = -1;          // A descriptor of the v2 cgroup in which the child starts.
  };

  // Forks and runs `body` in the child. This process must have only one thread. The child exits
  // with the code that `body` returns, or with 125 if `body` throws.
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

// Runs `job` in a child process and returns its result, so that the memory it used is given back.
// An error that `job` throws is thrown again here.
Value in_child(const std::function<Value()>& job);

// Has the kernel kill this process when its parent dies. Throws if the socket shows that the parent
// has died already. A change of ids cancels the effect, so call this afterwards.
void die_with_parent(int socket_to_parent);

// Calls sigprocmask with `how` and the set of `signals`, and returns that set.
sigset_t mask_signals(int how, const std::vector<int>& signals);
// Blocks `signals` and returns a non-blocking signalfd that delivers them.
Fd receive_signals(const std::vector<int>& signals);

// Returns the null-terminated array that exec takes. The array points into `words`.
std::vector<char*> exec_array(const std::vector<std::string>& words);

// Returns the path of another of Stockade's programs. All are installed in one directory.
std::string sibling_program(std::string_view name);

}  // namespace stockade
