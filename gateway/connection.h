#pragma once

#include "gateway/gateway.h"

namespace stockade::gateway {

// Returns the host and port that the task meant when it connected to `place`.
Route route_to(const Gateway& gateway, const SocketAddress& place);

// Both authorise one connection and carry it to its end, in the calling fiber. A failure ends only
// that connection. An outbound connection comes from the task, and an inbound connection comes to a
// published port of the host.
void serve_outbound(Gateway& gateway, Route& route, Fd socket);
void serve_inbound(Gateway& gateway, const Route& route, Fd socket);

}  // namespace stockade::gateway
