#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/sockets.h"

namespace stockade::sandbox {

// The TCP connections that a task attempts beyond its loopback, in an address family that has no
// way out. With no route they would fail unseen. Instead their first packet goes nowhere, a raw
// socket hears of it, and an ICMP error makes the attempt fail with ENETUNREACH all the same.
class UnroutedConnections {
 public:
  // Call this in the task's network namespace. Returns nothing if the kernel has no IPv6 routing.
  static std::optional<UnroutedConnections> open(bool is_v4);
  // Rebuilds the object from the fd() and sender() of one that another process opened.
  UnroutedConnections(Fd listener, Fd sender);

  int fd() const { return listener_.get(); }  // Readable while an attempt waits.
  bool is_v4() const { return socket_option<int>(listener_.get(), SO_DOMAIN) == AF_INET; }
  int sender() const { return sender_.get(); }

  // Tells `on_attempt` where each waiting attempt was going, and then makes it fail.
  void refuse_waiting(const std::function<void(const SocketAddress&)>& on_attempt,
                      bool except_to_group);
  // The kernel ignores an error that arrives while `connect` still has the socket locked, and
  // retries only after a second. So call this a moment later.
  void refuse_again();

 private:
  struct Refusal {
    bool is_v4 = true;
    std::string message;
  };

  void send(const Refusal& refusal) const;

  Fd listener_;
  Fd sender_;
  std::vector<Refusal> sent_;
};

}  // namespace stockade::sandbox
