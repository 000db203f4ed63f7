#pragma once

#include <vector>

#include "base/os/channel.h"
#include "base/os/sockets.h"
#include "sandbox/unrouted.h"

namespace stockade::sandbox {

struct NetworkPlan {
  std::vector<SocketAddress> loopback_listeners;     // On the loopback.
  std::vector<SocketAddress> transparent_listeners;  // For every other address of their families.
};

// The sockets in a task's namespace that the gateway and the supervisor serve.
struct TaskSockets {
  Fd name_server;
  std::vector<Fd> listeners;
  std::vector<Fd> diversions;
  std::vector<UnroutedConnections> unrouted;  // For each family that has no trap.

  static TaskSockets open(const NetworkPlan& plan);
  static TaskSockets receive_from(Channel& init);
  void send_to(Channel& supervisor) const;
};

// Moves into a network namespace that has a loopback device and no link.
void enter_empty_network();
// Moves into the one that `socket` is of.
void enter_network_of(int socket);

}  // namespace stockade::sandbox
