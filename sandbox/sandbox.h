#pragma once

#include <string>
#include <vector>

#include "common/channel.h"
#include "common/process.h"
#include "sandbox/mount.h"
#include "sandbox/plan.h"

namespace stockade {

// A sandbox, from outside. Init builds its half while the owner prepares mounts and hands them
// over. Dropping it kills every process of the task and waits until they have gone.
class Sandbox {
 public:
  static std::vector<std::string> namespaces();

  // Init is born in `cgroup`, a v2 directory, unless that is -1.
  Sandbox(const Plan& plan, int cgroup);

  // As Root's functions of the same names. A parent must come before what lies within it.
  void attach(const Mount& mount, const std::string& target);
  void pin(const std::string& target);
  void cover(const std::string& target);

  struct Started {
    Fd held_calls;  // The filter's listener.
    Fd terminal;    // The pty's master, if the command has one.
    std::vector<Fd> listeners;
    bool landlock;
  };
  // Returns when every layer is confirmed and the command is about to be executed. `pipes` are
  // those of its stdin, stdout and stderr that are not the terminal.
  Started start(const std::vector<Fd>& cgroup_tasks, const Command& command,
                const std::vector<int>& pipes);

  struct Event {
    enum class Kind : uint8_t { kExecFailed, kStopped, kExited } kind;
    int error = 0;
    Exit exit;
  };
  int events_fd() const { return channel_.fd(); }
  // Never blocks. Throws what init reports as a failure.
  std::optional<Event> next_event();
  bool has_no_more_events() const { return channel_.at_end(); }

  void signal_command(int signal);
  // Init ends only after every other process of the task.
  Process& init() { return init_; }

 private:
  Sandbox(const Plan& plan, int cgroup, std::pair<Fd, Fd> sockets);

  Channel channel_;
  Process init_;
  bool expects_listeners_;
};

}  // namespace stockade
