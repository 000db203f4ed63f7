#pragma once

#include <string_view>

#include "protocol/message.h"

// The messages between a supervisor and the relay that it starts for a granted Unix socket.
namespace stockade::protocol::socket_relay {

// To the relay: joins each connection of `listener` to a new connection of `server`.
struct Sockets {
  static constexpr std::string_view kType = "sockets";
  AttachedFd listener;
  AttachedFd server;  // An O_PATH descriptor of the server's socket file.
};

// From the relay: it is confined, and has the sockets.
struct Ready {
  static constexpr std::string_view kType = "ready";
};

}  // namespace stockade::protocol::socket_relay
