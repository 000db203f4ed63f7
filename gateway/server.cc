#include "gateway/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/inside.h"
#include "gateway/connection.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"
#include "protocol/gateway.h"

namespace stockade::gateway {
namespace {

// Raises the limit on open files, and returns how many connections fit within it.
size_t make_room_for_connections() {
  constexpr size_t kOtherFds = 256;
  constexpr size_t kFdsPerConnection = 3;  // Two sockets, and now and then two pipes.
  rlimit files{};
  check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = files.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  const size_t spare = files.rlim_max - std::min<size_t>(files.rlim_max / 2, kOtherFds);
  return std::min(kMostConnections, spare / kFdsPerConnection);
}

}  // namespace

Server::Server(Gateway& gateway, const protocol::to_gateway::Serve& start)
    : gateway_(gateway),
      dns_socket_(start.name_server.take()),
      commands_(start.commands.take()),
      commands_watch_(gateway.loop, commands_.fd()),
      most_connections_(make_room_for_connections()) {
  set_nonblocking(commands_.fd());
  listen_on(start.listeners.take(), start.published);
}

void Server::listen_on(std::vector<Fd> listeners, size_t published) {
  for (size_t index = 0; index < listeners.size(); ++index) {
    const bool is_published = index < published;
    const int fd =
        (is_published ? published_ : listeners_).emplace_back(std::move(listeners[index])).get();
    unstarted_.emplace_back(fd, is_published);
  }
}

void Server::start_accepting() {
  for (const auto& [fd, is_published] : std::exchange(unstarted_, {}))
    fibers_.emplace_back(gateway_.loop,
                         std::bind_front(&Server::accept_on, this, fd, is_published));
}

void Server::widen(const protocol::to_gateway::Widen& more) {
  gateway_.update_secrets(more.secrets.get());
  if (const std::optional<Url> proxy = gateway_.secrets.proxy())
    gateway_.dialer.use_proxy(*proxy, more.no_proxy);
  for (const std::string& target : more.deny) gateway_.access.deny(target);
  const bool is_granted = std::ranges::all_of(
      more.allow, [&](const std::string& target) { return gateway_.access.may_widen(target); });
  std::vector<Fd> listeners = more.listeners.take();
  if (is_granted) {
    for (const std::string& target : more.allow) gateway_.access.widen(target);
    gateway_.policy.network.publish.insert(more.publish.begin(), more.publish.end());
  } else {
    listeners.erase(listeners.begin(), listeners.begin() + static_cast<ptrdiff_t>(more.published));
  }
  listen_on(std::move(listeners), is_granted ? more.published : 0);
  gateway_.supervisor.send(protocol::from_gateway::Applied{.changed = is_granted});
  start_accepting();
}

void Server::run() {
  EventLoop& loop = gateway_.loop;
  fibers_.emplace_back(loop, [this] { name_server_.serve_datagrams(dns_socket_.get()); });
  start_accepting();
  commands_watch_.when_readable([this] { handle_command(); });
  loop.run();
  connections_.clear();
}

void Server::accept_on(int listener, bool is_published) {
  for (Readiness readiness(listener);;) {
    Fd socket(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) {
      start(std::move(socket), is_published);
      Fiber::yield();
    } else if (errno == EAGAIN) {
      readiness.wake_when_readable();
      Fiber::suspend();
    } else {  // Out of memory or descriptors, most likely. Do not spin on it.
      Fiber::sleep(std::chrono::milliseconds(50));
    }
  }
}

void Server::start(Fd socket, bool is_published) {
  const SocketAddress place = local_address(socket.get());
  Route route =
      is_published ? Route{{policies::kLocalhost, place.port}} : route_to(gateway_, place);
  if (!is_published) route.via = place.text();
  if (connections_.size() >= most_connections_) {
    const Socket reset(std::move(socket));
    return gateway_.supervisor.report(
        route.endpoint.text(),
        Refusal(format("the task has {} connections open", most_connections_),
                "have it close some"),
        route.via);
  }
  // A task that is granted port 53 of localhost reaches the host's own name server there.
  const bool is_dns = !is_published && place == inside::kNameServer &&
                      !gateway_.access.for_connection(route.endpoint).allows();
  const int64_t number = ++accepted_;
  Connection& connection = connections_[number] = {std::move(route), std::move(socket)};
  connection.fiber =
      std::make_unique<Fiber>(gateway_.loop, [this, &connection, number, is_published, is_dns] {
        if (is_dns) {
          name_server_.serve_connection(std::move(connection.socket));
        } else if (is_published) {
          serve_inbound(gateway_, connection.route, std::move(connection.socket));
        } else {
          serve_outbound(gateway_, connection.route, std::move(connection.socket));
        }
        gateway_.loop.post([this, number] { connections_.erase(number); });
      });
}

void Server::handle_command() {
  namespace to_gateway = protocol::to_gateway;
  std::optional<Message> command = commands_.receive();
  if (commands_.at_end() || protocol::is<to_gateway::Stop>(command)) return gateway_.loop.stop();
  commands_watch_.when_readable([this] { handle_command(); });
  if (!command) return;
  protocol::dispatch(
      *command, [&](const to_gateway::Answer& answer) { gateway_.authoriser.take_answer(answer); },
      [&](to_gateway::Drain) { fibers_.emplace_back(gateway_.loop, [this] { drain(); }); },
      [&](const to_gateway::Revoke& revoke) {
        confirm_withdrawal(gateway_.access.revoke(revoke.target));
      },
      [&](const to_gateway::Widen& more) { widen(more); },
      [&](const to_gateway::Renew& renew) { gateway_.update_secrets(renew.secrets.get()); },
      [&](to_gateway::EndSetup) {
        gateway_.access.end_setup();
        confirm_withdrawal(true);
      });
}

void Server::confirm_withdrawal(bool changed_access) {
  const bool closed_any = close_withdrawn_connections();
  gateway_.supervisor.send(
      protocol::from_gateway::Applied{.changed = changed_access || closed_any});
}

bool Server::close_withdrawn_connections() {
  const policies::Access& access = gateway_.access;
  return 0 < std::erase_if(connections_, [&](const auto& entry) {
           const Route& route = entry.second.route;
           const auto is_withdrawn = [&](const Address& address) {
             return !access.for_address(route.endpoint, address).allows();
           };
           return route.is_open && (!access.for_connection(route.endpoint).allows() ||
                                    std::ranges::any_of(route.dialled, is_withdrawn));
         });
}

// The task has ended, but its last connections and bytes may still be queued in its sockets.
void Server::drain() {
  while (is_readable(dns_socket_.get()) || std::ranges::any_of(listeners_, is_readable, &Fd::get))
    Fiber::yield();
  Fiber::yield();
  while (gateway_.sending_tokens > 0) gateway_.sending_token_released.wait();
  gateway_.loop.stop();
}

}  // namespace stockade::gateway
