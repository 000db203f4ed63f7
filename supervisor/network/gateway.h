#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/os/channel.h"
#include "base/os/event_loop.h"
#include "base/os/process.h"
#include "base/os/sibling_program.h"
#include "protocol/gateway.h"

namespace stockade::supervisor {

// Owns a task's gateway process and the two channels to it. Dropping it kills the gateway.
class GatewayProcess {
 public:
  using OnMessage = std::function<void(Message&)>;

  // Starts the gateway, and sends it `serve` with the socket for commands filled in. The gateway
  // runs as `user`, or without one with this process's ids.
  GatewayProcess(const SiblingProgram& program, const std::optional<Caller>& user,
                 protocol::to_gateway::Serve serve);

  Channel& calls() { return *calls_; }
  void command(const protocol::MessageStruct auto& message) { protocol::send(*commands_, message); }

  // Has the loop pass each of the gateway's messages to `on_message`. `on_failure` is called if
  // that throws, or if the gateway fails or dies.
  void watch(EventLoop& loop, OnMessage on_message, std::function<void(const Error&)> on_failure);
  // Takes the gateway's last messages, without the loop. Returns false unless it exits with 0 in
  // time.
  bool await_exit(std::chrono::milliseconds timeout, const OnMessage& on_message);

 private:
  void take_calls();

  std::unique_ptr<Process> process_;
  std::unique_ptr<Channel> calls_;
  std::unique_ptr<Channel> commands_;
  std::unique_ptr<Watch> watch_;
  OnMessage on_message_;
  std::function<void(const Error&)> on_failure_;
};

}  // namespace stockade::supervisor
