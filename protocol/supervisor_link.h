#pragma once

#include <optional>
#include <string>

#include "base/os/channel.h"
#include "protocol/control.h"

namespace stockade::protocol {

// A supervisor that this client started. It is not owned: closing the channel tells it to end the
// task, and it outlives the client by the time that its clean-up takes.
struct SupervisorLink {
  Channel channel;
  pid_t pid;

  // Starts one, in a scope unless the request names a cgroup, and gives it the task.
  static SupervisorLink run(RunRequest request, const std::vector<int>& fds);
  // Takes the spare, if there is one.
  static SupervisorLink start();
  // Starts one ahead of need, so that it loads while the command line is parsed. If it is never
  // used, it ends when this process does.
  static void start_spare();
  // In a cgroup that systemd delegates to it. Empty where there is no systemd to ask, or it
  // declines.
  static std::optional<SupervisorLink> start_in_scope();

  void wait_until_gone() const;
};

}  // namespace stockade::protocol
