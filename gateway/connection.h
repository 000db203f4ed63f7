#pragma once

#include "gateway/gateway.h"

namespace stockade::gateway {

// Where a connection that the task made to `place` is meant to go.
Route route_to(const Gateway& gateway, const SocketAddress& place);

// Each decides on a connection and carries it to its end. Whatever goes wrong ends only that one.
void serve_outbound(Gateway& gateway, Route& route, Fd socket);
void serve_inbound(Gateway& gateway, const Route& route, Fd socket);

}  // namespace stockade::gateway
