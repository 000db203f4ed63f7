#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace stockade::policies {

inline constexpr const char* kLocalhost = "localhost";

// A name in lower case and without a final dot, or an address in its one spelling. The two
// loopback addresses are "localhost". Empty if it is neither.
std::optional<std::string> normal_host(std::string_view text);

// Where a task wants to go.
struct Endpoint {
  std::string host;  // As normal_host() gives it.
  uint16_t port = 0;

  std::optional<Address> address() const { return Address::parse(host); }
  // As --allow would take it, so without a port that is granted by default.
  std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

// What allow and deny list: some hosts, on some ports.
struct Target {
  std::string name;  // A name, "*.SUFFIX" or "*"; empty for a range.
  Range range;
  uint16_t first_port = 1;
  uint16_t last_port = UINT16_MAX;

  // HOST[:PORT], HOST:FIRST-LAST or HOST:*. With no port, it has every one.
  static Target parse(std::string_view text);
  // The same, but with no port it is two: 80 and 443.
  static std::vector<Target> parse_grant(std::string_view text);

  bool has_host(const std::string& host) const;
  bool has_port(uint16_t port) const { return port >= first_port && port <= last_port; }
  bool covers(const Endpoint& endpoint) const {
    return has_port(endpoint.port) && has_host(endpoint.host);
  }
  // Whether it is an address, a range or localhost, and holds this address.
  bool has_address(const Address& address) const;
  bool includes(const Target& other) const;
  bool overlaps(const Target& other) const;
  bool has_every_port() const { return first_port == 1 && last_port == UINT16_MAX; }

  std::string host_text() const;
  std::string text() const;  // It parses back to the same, either way.
  auto operator<=>(const Target&) const = default;
};

uint16_t parse_port(std::string_view text);

}  // namespace stockade::policies
