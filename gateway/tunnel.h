#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "gateway/external_connection.h"
#include "gateway/host_sniffing.h"

namespace stockade::gateway {

// Checks on what the task sends. The first two may be null.
struct TunnelHooks {
  // Is given all that the task has sent so far, until it returns kRead. Throws to refuse.
  std::function<SniffedHost::State(std::string_view)> check_host;
  // Called after bytes are copied from the task and before they are sent. Throws to refuse.
  std::function<void()> check_sending;
  std::function<void()> before_task_ends;  // Called when the task will send no more.
};

// Carries bytes both ways until each direction has ended. Bytes that no hook needs are spliced
// through a pipe, and never enter this process. Throws if either side breaks.
void run_tunnel(Socket& task, ExternalConnection& external, const TunnelHooks& hooks);

}  // namespace stockade::gateway
