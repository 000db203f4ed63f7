#include "runtime/supervisor_client.h"

#include <sys/prctl.h>

#include "base/os/caller.h"
#include "base/text.h"

#include "base/inside.h"

namespace stockade::runtime {

std::unique_ptr<Link> Link::inherited() {
  const std::optional<int> fd = parse_number<int>(environment_variable(inside::kLinkVariable));
  if (!fd) throw Error("there is no supervisor", "start a harness with stockade run HARNESS");
  check(fcntl(*fd, F_SETFD, FD_CLOEXEC), "keep the link from tools");
  unsetenv(inside::kLinkVariable);
  auto link = std::make_unique<Link>();
  link->channel_ = std::make_unique<Channel>(Fd(*fd));
  return link;
}

Message Link::call(std::string_view type, Object body) {
  if (!channel_) return {.body = Object{}};
  const std::scoped_lock lock(turn_);
  channel_->send(type, std::move(body));
  while (std::optional<Message> reply = channel_->receive()) {
    if (reply->type != protocol::to_loop::kWake) return std::move(*reply);
  }
  throw Error("the supervisor has gone");
}

void shut_out_tools() {
  check(prctl(PR_SET_DUMPABLE, 0), "become undumpable");
}

}  // namespace stockade::runtime
