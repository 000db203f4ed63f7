#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace stockade::policies {

inline constexpr const char* kLocalhost = "localhost";

// Returns a host's canonical spelling: a name in lower case without a final dot, or an address.
// 127.0.0.1 and ::1 become "localhost". Returns nothing if `text` is neither a name nor an address.
std::optional<std::string> normal_host(std::string_view text);

// A host and port that a task wants to reach.
struct Endpoint {
  std::string host;  // As normal_host() gives it.
  uint16_t port = 0;

  std::optional<Address> address() const { return Address::parse(host); }
  // Returns the endpoint as --allow would take it, and so without port 80 or 443.
  std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

// An entry of network.allow or network.deny: a set of hosts, and a range of ports.
struct Target {
  std::string name;  // A name, "*.SUFFIX" or "*". If empty, `range` gives the hosts.
  Range range;
  uint16_t first_port = 1;
  uint16_t last_port = UINT16_MAX;

  // Reads HOST[:PORT], HOST:FIRST-LAST or HOST:*. Without a port, the target has every port.
  static Target parse(std::string_view text);
  // Like parse(), but a host without a port gives two targets, for ports 80 and 443.
  static std::vector<Target> parse_grant(std::string_view text);

  bool has_host(const std::string& host) const;
  bool has_port(uint16_t port) const { return port >= first_port && port <= last_port; }
  bool covers(const Endpoint& endpoint) const {
    return has_port(endpoint.port) && has_host(endpoint.host);
  }
  // Returns whether the target is an address, a range or localhost, and holds `address`.
  bool has_address(const Address& address) const;
  // Returns whether granting this target grants all of `other`.
  bool includes(const Target& other) const;
  bool overlaps(const Target& other) const;
  bool has_every_port() const { return first_port == 1 && last_port == UINT16_MAX; }

  std::string host_text() const;
  std::string text() const;  // Both parse() and parse_grant() read this back unchanged.
  auto operator<=>(const Target&) const = default;
};

// Throws unless `text` is a number from 1 to 65535.
uint16_t parse_port(std::string_view text);

}  // namespace stockade::policies
