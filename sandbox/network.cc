#include "sandbox/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "base/inside.h"
#include "protocol/init.h"
#include "sandbox/diversion.h"

namespace stockade::sandbox {

TaskSockets TaskSockets::listen(const NetworkPlan& plan) {
  std::vector<SocketAddress> direct = plan.loopback_listeners;
  TaskSockets sockets;
  for (const SocketAddress& provider : {inside::kOpenAiListener, inside::kAnthropicListener}) {
    if (!plan.has_image || std::erase(direct, provider) == 0) continue;
    const SocketAddress aside{provider.address, inside::kPortOfDivertedProviders};
    sockets.listeners.push_back(listen_at(aside, true));
    sockets.diversions.push_back(divert_own_address_to(aside));
  }
  std::ranges::move(listen_at_each(direct), std::back_inserter(sockets.listeners));
  for (const SocketAddress& listener : plan.transparent_listeners) {
    sockets.listeners.push_back(listen_at(listener, true));
    sockets.diversions.push_back(divert_connections_to(listener, plan.host_number != 0));
  }
  return sockets;
}

TaskSockets TaskSockets::open(const NetworkPlan& plan) {
  TaskSockets sockets = listen(plan);
  if (plan.host_number != 0) sockets.link = make_group_link(plan.host_number);
  sockets.name_server = make_socket(true, SOCK_DGRAM);
  // An image's own name server may then listen on every address.
  const int shares = plan.has_image ? 1 : 0;
  check(setsockopt(sockets.name_server.get(), SOL_SOCKET, SO_REUSEADDR, &shares, sizeof shares),
        "share port 53");
  bind_to(sockets.name_server.get(), inside::kNameServer);
  for (const bool is_v4 : {true, false}) {
    const auto diverts = [&](const SocketAddress& listener) {
      return listener.address.is_v4() == is_v4;
    };
    if (std::ranges::any_of(plan.transparent_listeners, diverts)) continue;
    if (std::optional<UnroutedConnections> unrouted = UnroutedConnections::open(is_v4))
      sockets.unrouted.push_back(std::move(*unrouted));
  }
  return sockets;
}

TaskSockets TaskSockets::receive_from(Channel& init) {
  const auto listening = protocol::expect<protocol::from_init::Listening>(init);
  TaskSockets sockets{listening.name_server.take()};
  std::vector<Fd> others = listening.others.take();
  size_t next = 0;
  const auto take = [&] { return std::move(others.at(next++)); };
  while (sockets.listeners.size() < listening.listeners) sockets.listeners.push_back(take());
  while (sockets.diversions.size() < listening.diversions) sockets.diversions.push_back(take());
  if ((others.size() - next) % 2 == 1) sockets.link = take();  // The rest come in pairs.
  while (next < others.size()) {
    Fd first = take();
    sockets.unrouted.emplace_back(std::move(first), take());
  }
  return sockets;
}

void TaskSockets::send_to(Channel& supervisor) const {
  std::vector<int> fds = borrow(listeners);
  for (const Fd& fd : diversions) fds.push_back(fd.get());
  if (link) fds.push_back(link.get());
  for (const UnroutedConnections& connections : unrouted)
    fds.insert(fds.end(), {connections.fd(), connections.sender()});
  protocol::send(supervisor, protocol::from_init::Listening{listeners.size(), diversions.size(),
                                                            name_server.get(), fds});
}

void enter_empty_network() {
  check(unshare(CLONE_NEWNET), "make a network namespace");
  const Fd control = make_socket(true, SOCK_DGRAM);
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  check(ioctl(control.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback device");
}

void enter_network_of(int socket) {
  const Fd space(check(ioctl(socket, SIOCGSKNS), "find the task's network namespace"));
  check(setns(space.get(), CLONE_NEWNET), "enter the task's network namespace");
}

}  // namespace stockade::sandbox
