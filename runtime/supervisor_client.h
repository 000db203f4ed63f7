#pragma once

#include <mutex>
#include <optional>

#include "base/os/channel.h"
#include "protocol/harness.h"

namespace stockade::runtime {

// The agent loop's channel to its supervisor, which keeps the conversation and the inbox. Any
// thread may call. Outside a harness there is no supervisor, and each call returns a default Reply.
class SupervisorClient {
 public:
  SupervisorClient() = default;
  // Takes the channel that the supervisor left open, and hides it from tools. Throws if there is
  // none.
  static SupervisorClient inherited();

  bool is_connected() const { return channel_.has_value(); }
  // Becomes readable when a message arrives during a wait. It is -1 with no supervisor.
  int fd() const { return channel_ ? channel_->fd() : -1; }

  // Sends one of protocol::from_loop's calls, and waits for its reply.
  template <typename Call>
  typename Call::Reply call(const Call& message) {
    if (!channel_) return {};
    const std::scoped_lock lock(mutex_);
    protocol::send(*channel_, message);
    Message reply = receive_reply();
    return protocol::decode<typename Call::Reply>(reply);
  }

 private:
  explicit SupervisorClient(Fd socket) : channel_(std::move(socket)) {}

  Message receive_reply();

  std::mutex mutex_;
  std::optional<Channel> channel_;
};

}  // namespace stockade::runtime
