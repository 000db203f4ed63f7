#include "protocol/paused_task.h"

#include <sys/socket.h>

namespace stockade::protocol {

reply::Paused await_pause(SupervisorLink& link) {
  std::optional<Message> message = link.channel.receive();
  while (is<reply::Progress>(message)) message = link.channel.receive();
  if (!message) throw Error("the supervisor died");
  if (is<reply::Paused>(message)) return decode<reply::Paused>(*message);
  if (!is<reply::Ended>(message)) throw failure_in(*message);
  const Value result = decode<reply::Ended>(*message).result;
  throw Error(result["reason"].text(), result["cure"].text());
}

Snapshot::Snapshot(RunRequest request, const std::vector<int>& files) {
  request.is_trial = request.pauses = true;
  request.detached = false;
  request.id.clear();
  id_ = await_pause(link_.emplace(SupervisorLink::run(std::move(request), files))).id;
}

Snapshot::~Snapshot() {
  if (!link_) {
    release_();
    return;
  }
  shutdown(link_->channel.fd(), SHUT_RDWR);
  link_->wait_until_gone();
}

}  // namespace stockade::protocol
