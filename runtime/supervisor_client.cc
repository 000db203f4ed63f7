#include "runtime/supervisor_client.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/error.h"
#include "base/inside.h"
#include "base/os/caller.h"
#include "base/text.h"

namespace stockade::runtime {

SupervisorClient SupervisorClient::inherited() {
  const std::optional<int> fd = parse_number<int>(environment_variable(inside::kLinkVariable));
  if (!fd) throw Error("there is no supervisor", "start a harness with stockade run HARNESS");
  check(fcntl(*fd, F_SETFD, FD_CLOEXEC), "keep the link from tools");
  unsetenv(inside::kLinkVariable);
  return SupervisorClient(Fd(*fd));
}

// A Wake can cross with a call. Dropping it loses nothing, since the loop reads its inbox each
// turn.
Message SupervisorClient::receive_reply() {
  while (std::optional<Message> reply = channel_->receive()) {
    if (!protocol::is<protocol::to_loop::Wake>(*reply)) return std::move(*reply);
  }
  throw Error("the supervisor has gone");
}

}  // namespace stockade::runtime
