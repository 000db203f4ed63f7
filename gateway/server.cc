#include "gateway/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "gateway/connection.h"
#include "gateway/refusal.h"
#include "protocol/gateway.h"

#include "base/inside.h"

namespace stockade::gateway {
namespace {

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

Server::Server(Gateway& gateway, Sockets sockets)
    : gateway_(gateway),
      sockets_(std::move(sockets)),
      spec_(std::move(sockets_.spec)),
      orders_watch_(gateway.loop, spec_.fd()),
      most_connections_(make_room_for_connections()) {
  set_nonblocking(spec_.fd());
}

void Server::run() {
  EventLoop& loop = gateway_.loop;
  fibers_.emplace_back(loop, [this] { name_server_.serve_datagrams(sockets_.name_server.get()); });
  for (const Fd& listener : sockets_.listeners)
    fibers_.emplace_back(loop, [&] { accept_on(listener.get(), false); });
  for (const Fd& listener : sockets_.published)
    fibers_.emplace_back(loop, [&] { accept_on(listener.get(), true); });
  orders_watch_.when_readable([this] { obey(); });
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
      Fiber::park();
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
    return gateway_.link.report(
        route.endpoint.text(),
        Refusal(format("the task has {} connections open", most_connections_),
                "have it close some"),
        route.via);
  }
  // A grant of that port of localhost is for the host's own server.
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

void Server::obey() {
  const std::optional<Message> order = spec_.receive();
  const std::string type = order ? order->type : "";
  if (spec_.at_end() || type == protocol::to_gateway::kStop) return gateway_.loop.stop();
  orders_watch_.when_readable([this] { obey(); });
  if (type == protocol::to_gateway::kAnswer) gateway_.asker.take_answer(order->body);
  if (type == protocol::to_gateway::kDrain)
    fibers_.emplace_back(gateway_.loop, [this] { drain(); });
  if (type != protocol::to_gateway::kRevoke && type != protocol::to_gateway::kEndSetup) return;

  const bool changed = type == protocol::to_gateway::kEndSetup ||
                       gateway_.access.revoke(order->body["target"].text());
  if (type == protocol::to_gateway::kEndSetup) gateway_.access.end_setup();
  const bool closed_any = close_what_is_withdrawn();
  gateway_.link.channel().send(protocol::from_gateway::kObeyed,
                               {{"changed", changed || closed_any}});
}

bool Server::close_what_is_withdrawn() {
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

// The task has gone, but what it did last may still be queued.
void Server::drain() {
  while (is_readable(sockets_.name_server.get()) ||
         std::ranges::any_of(sockets_.listeners, is_readable, &Fd::get))
    Fiber::yield();
  Fiber::yield();
  while (gateway_.senders > 0) gateway_.sender_ended.wait();
  gateway_.loop.stop();
}

}  // namespace stockade::gateway
