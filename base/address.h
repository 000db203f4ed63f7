#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stockade {

// An IP address. IPv4 is held as IPv6 maps it, so that each address has one form.
struct Address {
  std::array<uint8_t, 16> bytes{};

  static constexpr Address v4(uint32_t number) {
    Address address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    for (int i = 15; i >= 12; --i, number >>= 8) address.bytes.at(i) = number & 0xff;
    return address;
  }
  static std::optional<Address> parse(std::string_view text);

  bool is_v4() const { return *this == v4(last_four()); }
  uint32_t last_four() const;
  std::string text() const;
  auto operator<=>(const Address&) const = default;
};

inline constexpr Address kLoopback4 = Address::v4(0x7f000001);
inline constexpr Address kLoopback6 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

// The addresses of one family that share a prefix.
struct Range {
  Address first;
  int bits = 128;  // Of the 128, for IPv4 too.

  static std::optional<Range> parse(std::string_view text);  // ADDRESS[/BITS]

  bool contains(const Range& other) const;
  bool contains(const Address& address) const { return contains(Range{address}); }
  std::string text() const;
  auto operator<=>(const Range&) const = default;
};

// False for loopback, private, link-local, multicast and every other reserved block. A range is
// public unless it lies wholly within one of those.
bool is_public(const Range& range);
inline bool is_public(const Address& address) {
  return is_public(Range{address});
}
// Whether dialling it reaches this very host.
bool is_loopback(const Address& address);

}  // namespace stockade
