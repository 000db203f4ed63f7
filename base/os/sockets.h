#pragma once

#include <optional>
#include <vector>

#include "base/address.h"
#include "base/os/fd.h"

// Internet sockets. Each is non-blocking and close-on-exec.
namespace stockade {

struct SocketAddress {
  Address address;
  uint16_t port = 0;

  // From the bytes of a sockaddr. Empty if it is of another family.
  static std::optional<SocketAddress> from_kernel(std::string_view bytes);

  std::string text() const;
  auto operator<=>(const SocketAddress&) const = default;
};

Fd make_socket(bool is_v4, int type);
void bind_to(int socket, const SocketAddress& place);
// Returns an errno; EINPROGRESS if it has begun.
int connect_to(int socket, const SocketAddress& place);
SocketAddress local_address(int socket);

// A transparent one accepts what the kernel diverts to it.
Fd listen_at(const SocketAddress& place, bool is_transparent = false);
// On each that can be had: a host without IPv6 has no "::1".
std::vector<Fd> listen_at_each(const std::vector<SocketAddress>& places);

}  // namespace stockade
