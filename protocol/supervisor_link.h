#pragma once

#include <string>

#include "base/os/channel.h"
#include "protocol/control.h"

namespace stockade::protocol {

// A client's connection to a supervisor that it started. The process is not owned. Closing the
// channel tells the supervisor to end an attached task, and the supervisor then outlives the client
// for as long as its clean-up takes.
struct SupervisorLink {
  Channel channel;
  pid_t pid;  // 0 if the supervisor is not this process's child.

  // Starts a supervisor and sends it the task. Unless the request names a cgroup, the supervisor
  // gets a systemd scope where that is possible. `fds` are request::Run::files.
  static SupervisorLink run(RunRequest request, const std::vector<int>& fds);
  // Starts a supervisor, or takes the spare one.
  static SupervisorLink start();
  // Starts a spare supervisor, so that it loads while the command line is parsed. If the spare is
  // never used, it ends when this process does.
  static void start_spare();
  static void drop_spare();
  static void drop_spare_if_dead();  // One that has waited long may have been killed.

  void wait_until_gone();
};

}  // namespace stockade::protocol
