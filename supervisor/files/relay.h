#pragma once

#include <optional>
#include <string>

#include "base/os/caller.h"
#include "base/os/channel.h"
#include "base/os/process.h"

namespace stockade::supervisor {

// Returns SOCK_STREAM or SOCK_SEQPACKET, the type of the socket file of which `socket` is an O_PATH
// descriptor. Returns nothing for a datagram socket, which has no connections. The server does not
// notice the probe.
std::optional<int> connection_type_of(int socket);

// Returns a socket of `type` that listens at `name` in `directory`.
Fd listen_in(int directory, const std::string& name, int type);

// A process with the caller's ids that joins each connection of a listener to a new one of a
// server's socket. A server that asks who its peer is then finds the caller, and not an id that was
// leased to the task. Only root can start one.
class SocketRelay {
 public:
  // `server` is an O_PATH descriptor. Returns once the process has its ids and its filter.
  SocketRelay(int listener, int server, int type, const Caller& caller);
  SocketRelay(const SocketRelay&) = delete;
  SocketRelay& operator=(const SocketRelay&) = delete;
  // Gives the process a second to deliver what the task wrote last.
  ~SocketRelay();

 private:
  SocketRelay(std::pair<Fd, Fd> ends, int type, const Caller& caller);

  Channel channel_;
  Process process_;
};

}  // namespace stockade::supervisor
