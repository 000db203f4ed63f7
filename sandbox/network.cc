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
  TaskSockets sockets{.listeners = listen_at_each(plan.loopback_listeners)};
  for (const SocketAddress& listener : plan.transparent_listeners) {
    sockets.listeners.push_back(listen_at(listener, true));
    sockets.diversions.push_back(divert_connections_to(listener));
  }
  return sockets;
}

TaskSockets TaskSockets::open(const NetworkPlan& plan) {
  TaskSockets sockets = listen(plan);
  sockets.name_server = make_socket(true, SOCK_DGRAM);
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
  while (next < others.size()) {
    Fd first = take();
    sockets.unrouted.emplace_back(std::move(first), take());
  }
  return sockets;
}

void TaskSockets::send_to(Channel& supervisor) const {
  std::vector<int> fds = borrow(listeners);
  for (const Fd& fd : diversions) fds.push_back(fd.get());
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
