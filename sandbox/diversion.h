#pragma once

#include "base/os/fd.h"
#include "base/os/sockets.h"

namespace stockade::sandbox {

// Has the kernel hand every TCP connection of `listener`'s family, except those to the loopback, to
// the transparent listener at that address. An accepted socket's own address then says where the
// connection was going.
//
// Returns a netlink socket. Keep it open as long as possible: closing it waits for an RCU grace
// period.
[[nodiscard]] Fd divert_connections_to(const SocketAddress& listener, bool except_to_group);
// The same for connections to any port of the listener's own IPv4 address.
[[nodiscard]] Fd divert_own_address_to(const SocketAddress& listener);

// Makes eth0, with an address in kGroupNetwork and the route to the rest of it. Returns the TUN
// device that is its other end.
Fd make_group_link(uint32_t host_number);

// Gives TCP, and no other protocol, a route to every address of one family, on which nothing
// answers. The route is in a table of its own, so programs still find no default route.
void route_tcp_to_nowhere(bool is_v4);

}  // namespace stockade::sandbox
