#pragma once

#include <string>
#include <vector>

#include "base/os/channel.h"
#include "protocol/init.h"

namespace stockade::sandbox {

// The supervisor's channel to the parent of one command in a sandbox: init, or an exec reaper. The
// messages of protocol::from_init arrive on channel().
class CommandLink {
 public:
  explicit CommandLink(Fd socket) : channel_(std::move(socket)) {}

  Channel& channel() { return channel_; }

  // `streams` are those of the command's stdin, stdout and stderr that are not the terminal.
  void spawn(const protocol::Command& command, const std::vector<int>& streams);
  // Drops the signal if the channel is full.
  void signal(int signal);
  void send(const protocol::MessageStruct auto& message) { protocol::send(channel_, message); }

 private:
  Channel channel_;
};

}  // namespace stockade::sandbox
