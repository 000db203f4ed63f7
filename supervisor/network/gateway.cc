#include "supervisor/network/gateway.h"

#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/gateway_protocol.h"

namespace stockade {
namespace {

constexpr const char* kProgram = "stockade-gateway";

// Leaving uid 0 drops every capability. An ordinary user's go at the exec.
int become_gateway(int program, int socket, std::optional<uint32_t> host_id) {
  if (host_id) {
    check(setgroups(0, nullptr), "clear the gateway's groups");
    check(setresgid(*host_id, *host_id, *host_id), "set the gateway's group");
    check(setresuid(*host_id, *host_id, *host_id), "set the gateway's user");
  }
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
  die_with_parent(socket);
  check(dup2(socket, kChannelFd), "pass the gateway its channel");
  const std::vector<std::string> arguments = {kProgram};
  return check(fexecve(program, exec_array(arguments).data(), exec_array({}).data()), "execute {}",
               kProgram);
}

}  // namespace

Fd open_gateway_program() {
  try {
    return open_at(AT_FDCWD, sibling_program(kProgram), O_PATH);
  } catch (const Error& error) {
    throw error.with_cure("install all of Stockade's programs in one directory");
  }
}

GatewayProcess::GatewayProcess(int program, std::optional<uint32_t> host_id, Object settings,
                               std::vector<int> fds) {
  std::pair<Fd, Fd> calls = make_socket_pair();
  process_ = std::make_unique<Process>(Process::start([&] {
    calls.first.close();
    Channel supervisor(std::move(calls.second));
    try {
      return become_gateway(program, supervisor.fd(), host_id);
    } catch (const Error& error) {
      supervisor.send_failure(error);
      return 125;
    }
  }));
  calls.second.close();
  calls_ = std::make_unique<Channel>(std::move(calls.first));
  std::pair<Fd, Fd> orders = make_socket_pair();
  set_nonblocking(orders.first.get());
  orders_ = std::make_unique<Channel>(std::move(orders.first));
  fds.insert(fds.begin(), orders.second.get());
  calls_->send(to_gateway::kServe, std::move(settings), fds);
}

void GatewayProcess::watch(EventLoop& loop, Hear hear,
                           std::function<void(const Error&)> on_failure) {
  hear_ = std::move(hear);
  on_failure_ = std::move(on_failure);
  set_nonblocking(calls_->fd());
  watch_ = std::make_unique<Watch>(loop, calls_->fd());
  watch_->when_readable([this] { take_calls(); });
}

// A few a turn, so that a flood of them delays no timer.
void GatewayProcess::take_calls() {
  constexpr int kMostAtOnce = 16;
  try {
    for (int taken = 0; taken < kMostAtOnce; ++taken) {
      const std::optional<Message> message = calls_->receive();
      if (!message) break;
      if (message->type == kFailedMessage) throw failure_in(*message).at("the gateway failed");
      hear_(*message);
    }
    if (calls_->at_end()) throw Error("the gateway died");
    watch_->when_readable([this] { take_calls(); });
  } catch (const Error& error) {
    process_->kill();
    on_failure_(error);
  }
}

bool GatewayProcess::await_exit(std::chrono::milliseconds patience, const Hear& hear) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + patience;
  watch_.reset();
  set_nonblocking(calls_->fd());
  while (!calls_->at_end()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd ready{calls_->fd(), POLLIN, 0};
    if (left <= 0 || retry([&] { return poll(&ready, 1, static_cast<int>(left)); }) <= 0)
      return false;
    const std::optional<Message> message = calls_->receive();
    if (message && message->type == kFailedMessage)
      throw failure_in(*message).at("the gateway failed");
    if (message) hear(*message);
  }
  return process_->fd() < 0 || process_->wait().code == 0;
}

}  // namespace stockade
