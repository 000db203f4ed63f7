#pragma once

#include <array>
#include <optional>
#include <string>

#include "common/channel.h"
#include "common/requests.h"
#include "supervisor/event_loop.h"

namespace stockade {

// The task's stdin, stdout and stderr. They are fresh pipes or a private pty, never the caller's
// own descriptors. Output passes through here to be counted; the client does the blocking writes.
class Streams {
 public:
  Streams(EventLoop& loop, const Stdio& stdio, std::optional<uint64_t> limit);
  ~Streams();

  // For those of descriptors 0, 1 and 2 that are not the terminal.
  std::vector<int> task_ends() const;
  // Lets go of the task's ends, hands the client its own, and begins to relay.
  void start(Fd terminal, Channel& client, EventLoop::Callback on_limit);

  // Takes in what the task left in its pipes. Call it when the task's processes have gone.
  void drain();
  // Waits until the client has taken everything, or has gone.
  void flush();

  uint64_t bytes() const { return bytes_; }
  bool exceeded_limit() const { return exceeded_limit_; }

 private:
  class Relay;

  void add_relay(const char* name, Fd source);
  // How many of `count` more bytes the limit lets through.
  size_t admit(size_t count);

  EventLoop& loop_;
  Stdio stdio_;
  std::optional<uint64_t> limit_;
  EventLoop::Callback on_limit_;
  uint64_t bytes_ = 0;
  bool exceeded_limit_ = false;

  std::array<Pipe, 3> pipes_;
  std::vector<std::unique_ptr<Relay>> relays_;
  std::vector<Fd> client_ends_;
  Object client_names_;
};

}  // namespace stockade
