#pragma once

#include <vector>

#include "base/os/channel.h"
#include "base/os/sockets.h"
#include "sandbox/unrouted.h"

namespace stockade::sandbox {

// Where the gateway listens inside a task's network namespace.
struct NetworkPlan {
  std::vector<SocketAddress> loopback_listeners;  // Each is reached at its own address.
  // Each gets all TCP connections of its family that leave the loopback.
  std::vector<SocketAddress> transparent_listeners;
  bool has_image = false;    // The task may bind low ports, so the gateway leaves it port 80.
  uint32_t host_number = 0;  // As in Container.
};

// The sockets in a task's namespace that the gateway and the supervisor serve.
struct TaskSockets {
  Fd name_server;
  std::vector<Fd> listeners;
  // See divert_connections_to().
  std::vector<Fd> diversions;
  std::vector<UnroutedConnections> unrouted;  // For each family with no transparent listener.
  Fd link;                                    // To the task's group, if it has one.

  // Init opens the sockets, in the task's network namespace, and sends them to the supervisor.
  static TaskSockets open(const NetworkPlan& plan);
  static TaskSockets listen(const NetworkPlan& plan);  // Only the listeners and the diversions.
  static TaskSockets receive_from(Channel& init);
  void send_to(Channel& supervisor) const;
};

// Moves into a network namespace that has a loopback device and no link.
void enter_empty_network();
// Moves into the network namespace to which `socket` belongs.
void enter_network_of(int socket);

}  // namespace stockade::sandbox
