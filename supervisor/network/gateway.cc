#include "supervisor/network/gateway.h"

#include <poll.h>
#include <unistd.h>

namespace stockade::supervisor {

GatewayProcess::GatewayProcess(const SiblingProgram& program, const std::optional<Caller>& user,
                               protocol::to_gateway::Serve serve) {
  auto [process, calls] = program.start([&] {
    if (user) become(*user, user->uid);
    give_up_privilege(std::nullopt);
  });
  process_ = std::make_unique<Process>(std::move(process));
  calls_ = std::make_unique<Channel>(std::move(calls));
  std::pair<Fd, Fd> commands = make_socket_pair();
  set_nonblocking(commands.first.get());
  commands_ = std::make_unique<Channel>(std::move(commands.first));
  serve.commands = std::move(commands.second);
  protocol::send(*calls_, serve);
}

void GatewayProcess::watch(EventLoop& loop, OnMessage on_message,
                           std::function<void(const Error&)> on_failure) {
  on_message_ = std::move(on_message);
  on_failure_ = std::move(on_failure);
  set_nonblocking(calls_->fd());
  watch_ = std::make_unique<Watch>(loop, calls_->fd());
  watch_->when_readable([this] { take_calls(); });
}

// Takes only a few calls in each turn of the loop, so that a flood of them delays no timer.
void GatewayProcess::take_calls() {
  constexpr int kMostAtOnce = 16;
  try {
    for (int taken = 0; taken < kMostAtOnce; ++taken) {
      std::optional<Message> message = calls_->receive();
      if (!message) break;
      if (message->type == kFailedMessage) throw failure_in(*message).at("the gateway failed");
      on_message_(*message);
    }
    if (calls_->at_end()) throw Error("the gateway died");
    watch_->when_readable([this] { take_calls(); });
  } catch (const Error& error) {
    process_->kill();
    on_failure_(error);
  }
}

bool GatewayProcess::await_exit(std::chrono::milliseconds timeout, const OnMessage& on_message) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout;
  watch_.reset();
  set_nonblocking(calls_->fd());
  while (!calls_->at_end()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd ready{calls_->fd(), POLLIN, 0};
    if (left <= 0 || retry([&] { return poll(&ready, 1, static_cast<int>(left)); }) <= 0)
      return false;
    std::optional<Message> message = calls_->receive();
    if (message && message->type == kFailedMessage)
      throw failure_in(*message).at("the gateway failed");
    if (message) on_message(*message);
  }
  return process_->fd() < 0 || process_->wait().code == 0;
}

}  // namespace stockade::supervisor
