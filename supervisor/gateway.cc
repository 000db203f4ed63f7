#include "supervisor/gateway.h"

#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "common/requests.h"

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

Gateway::Gateway(EventLoop& loop, Fd program, std::vector<Fd> listeners,
                 std::optional<uint32_t> host_id, std::function<void(const Error&)> on_failure)
    : loop_(loop),
      program_(std::move(program)),
      listeners_(std::move(listeners)),
      host_id_(host_id),
      on_failure_(std::move(on_failure)) {
  for (const Fd& listener : listeners_) {
    watches_.emplace_back(loop, listener.get()).when_readable([this] { start(); });
  }
}

void Gateway::start() {
  watches_.clear();
  std::pair<Fd, Fd> ends = make_socket_pair();
  process_ = std::make_unique<Process>(Process::start([&] {
    Channel supervisor(std::move(ends.second));
    try {
      return become_gateway(program_.get(), supervisor.fd(), host_id_);
    } catch (const Error& error) {
      supervisor.send_failure(error);
      return 125;
    }
  }));
  channel_ = std::make_unique<Channel>(std::move(ends.first));
  channel_->send(request::kServe, {}, borrow(std::exchange(listeners_, {})));
  channel_watch_ = std::make_unique<Watch>(loop_, channel_->fd());
  channel_watch_->when_readable([this] { report_death(); });
}

bool Gateway::drain() {
  constexpr int kPatienceMs = 10'000;
  const auto is_readable = [](int fd, int timeout) {
    pollfd ready{fd, POLLIN, 0};
    return check(retry([&] { return poll(&ready, 1, timeout); }), "wait for the gateway") > 0;
  };
  if (std::ranges::any_of(listeners_, [&](const Fd& fd) { return is_readable(fd.get(), 0); }))
    start();
  if (!process_) return true;
  shutdown(channel_->fd(), SHUT_WR);
  return is_readable(process_->fd(), kPatienceMs) && process_->wait().code == 0;
}

// The gateway speaks only to say why it is ending.
void Gateway::report_death() {
  const std::optional<Message> last_words = channel_->receive();
  on_failure_(last_words ? failure_in(*last_words).at("the gateway failed")
                         : Error("the gateway died"));
}

}  // namespace stockade
