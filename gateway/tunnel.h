#pragma once

#include <functional>
#include <string>

#include "gateway/dialer.h"
#include "gateway/host_sniffing.h"

namespace stockade::gateway {

struct TunnelHooks {
  // Given all that the task has sent so far, until it says "read". May throw.
  std::function<Greeting::State(std::string_view)> check_greeting;
  // Called between taking bytes from the task and sending them, which are then copied. May throw.
  std::function<void()> check_sending;
  std::function<void()> before_task_ends;  // The task has said all that it will.
};

// Carries bytes both ways until both have ended, each by itself. After the task's first, they go
// from socket to pipe to socket without entering this process. Throws if either side breaks.
void run_tunnel(Socket& task, Passage& passage, const TunnelHooks& hooks);

}  // namespace stockade::gateway
