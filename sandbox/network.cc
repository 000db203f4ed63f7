#include "sandbox/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "protocol/gateway.h"
#include "protocol/init.h"
#include "sandbox/diversion.h"

#include "base/inside.h"

namespace stockade::sandbox {

TaskSockets TaskSockets::open(const NetworkPlan& plan) {
  TaskSockets sockets{make_socket(true, SOCK_DGRAM), listen_at_each(plan.doors)};
  bind_to(sockets.name_server.get(), inside::kNameServer);
  for (const SocketAddress& trap : plan.traps) {
    sockets.listeners.push_back(listen_at(trap, true));
    sockets.diversions.push_back(divert_connections_to(trap));
  }
  for (const bool is_v4 : {true, false}) {
    const auto diverts = [&](const SocketAddress& trap) { return trap.address.is_v4() == is_v4; };
    if (std::ranges::any_of(plan.traps, diverts)) continue;
    if (std::optional<UnroutedConnections> unrouted = UnroutedConnections::open(is_v4))
      sockets.unrouted.push_back(std::move(*unrouted));
  }
  return sockets;
}

TaskSockets TaskSockets::from(Message message) {
  TaskSockets sockets{message.take_fd(0)};
  const size_t listeners = message.body["listeners"].as<size_t>();
  const size_t diversions = message.body["diversions"].as<size_t>();
  size_t index = 1;
  for (; index <= listeners + diversions; ++index)
    (index <= listeners ? sockets.listeners : sockets.diversions).push_back(message.take_fd(index));
  for (; index < message.fds.size(); index += 2)
    sockets.unrouted.emplace_back(message.take_fd(index), message.take_fd(index + 1));
  return sockets;
}

void TaskSockets::send_to(Channel& supervisor) const {
  std::vector<int> fds = {name_server.get()};
  for (const Fd& fd : listeners) fds.push_back(fd.get());
  for (const Fd& fd : diversions) fds.push_back(fd.get());
  for (const UnroutedConnections& connections : unrouted)
    fds.insert(fds.end(), {connections.fd(), connections.sender()});
  supervisor.send(protocol::from_init::kListening,
                  {{"listeners", listeners.size()}, {"diversions", diversions.size()}}, fds);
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
