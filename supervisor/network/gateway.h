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

namespace stockade::supervisor {

// The supervisor's hold on the gateway process, which is killed with this object.
class GatewayProcess {
 public:
  using OnMessage = std::function<void(const Message&)>;

  // `host_id` is the user and group that it runs as; without one, it keeps the caller's.
  GatewayProcess(const SiblingProgram& program, std::optional<uint32_t> host_id, Object settings,
                 std::vector<int> fds);

  Channel& calls() { return *calls_; }
  void order(std::string_view type, Object body = {}) { orders_->send(type, std::move(body)); }

  // Whatever `hear` throws is a failure, as the gateway's death is.
  void watch(EventLoop& loop, OnMessage on_message, std::function<void(const Error&)> on_failure);
  // Hears it out, without the loop. False unless it has exited with 0 in time.
  bool await_exit(std::chrono::milliseconds timeout, const OnMessage& on_message);

 private:
  void take_calls();

  std::unique_ptr<Process> process_;
  std::unique_ptr<Channel> calls_;
  std::unique_ptr<Channel> orders_;
  std::unique_ptr<Watch> watch_;
  OnMessage on_message_;
  std::function<void(const Error&)> on_failure_;
};

}  // namespace stockade::supervisor
