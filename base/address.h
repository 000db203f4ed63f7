#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stockade {

// An IP address. An IPv4 address is held in its IPv4-mapped IPv6 form, so that each address has one
// representation.
struct Address {
  std::array<uint8_t, 16> bytes{};

  static constexpr Address v4(uint32_t number) {
    Address address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    for (int i = 15; i >= 12; --i, number >>= 8) address.bytes.at(i) = number & 0xff;
    return address;
  }
  // Returns nothing unless `text` is an IPv4 or IPv6 address, without brackets.
  static std::optional<Address> parse(std::string_view text);

  bool is_v4() const { return *this == v4(last_four()); }
  uint32_t last_four() const;  // The last four bytes, in host byte order.
  std::string text() const;
  auto operator<=>(const Address&) const = default;
};

inline constexpr Address kLoopback4 = Address::v4(0x7f000001);
inline constexpr Address kLoopback6 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

// A CIDR block: the addresses of one family that share a prefix.
struct Range {
  Address first;
  int bits = 128;  // The prefix length, counted in the IPv6 form even for IPv4.

  static std::optional<Range> parse(std::string_view text);  // Reads ADDRESS[/BITS].

  bool contains(const Range& other) const;
  bool contains(const Address& address) const { return contains(Range{address}); }
  std::string text() const;
  auto operator<=>(const Range&) const = default;
};

// Returns false if the range lies wholly within a loopback, private, link-local, multicast or other
// reserved block.
bool is_public(const Range& range);
inline bool is_public(const Address& address) {
  return is_public(Range{address});
}
// Returns whether a connection to the address reaches this host. That includes 0.0.0.0 and ::.
bool is_loopback(const Address& address);

}  // namespace stockade
