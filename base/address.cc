#include "base/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/format.h"
#include "base/text.h"

namespace stockade {
namespace {

constexpr int kMappedBits = 96;

// From IANA's registries of special-purpose addresses.
constexpr std::string_view kReserved =
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
    "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "224.0.0.0/3 168.63.129.16 "  // 168.63.129.16 is the address of an Azure guest's host.
    "::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

Address prefix_of(Address address, int bits) {
  for (uint8_t& byte : address.bytes) {
    byte &= 0xff00 >> std::clamp(bits, 0, 8);
    bits -= 8;
  }
  return address;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  const std::string terminated(text);
  in_addr four{};
  Address six;
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (inet_pton(AF_INET, terminated.c_str(), &four) == 1) return v4(ntohl(four.s_addr));
  if (inet_pton(AF_INET6, terminated.c_str(), six.bytes.data()) == 1) return six;
  return std::nullopt;
}

uint32_t Address::last_four() const {
  uint32_t number = 0;
  std::memcpy(&number, &bytes[12], sizeof number);
  return ntohl(number);
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> text;
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes.at(is_v4() ? 12 : 0), text.data(),
                   text.size());
}

std::optional<Range> Range::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> address = Address::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Range{*address};
  const std::optional<uint8_t> written = parse_number<uint8_t>(text.substr(slash + 1));
  const int bits = written.value_or(UINT8_MAX) + (text.find(':') < slash ? 0 : kMappedBits);
  if (bits > 128) return std::nullopt;
  return Range{prefix_of(*address, bits), bits};
}

bool Range::contains(const Range& other) const {
  return first.is_v4() == other.first.is_v4() && other.bits >= bits &&
         prefix_of(other.first, bits) == first;
}

std::string Range::text() const {
  if (bits == 128) return first.text();
  return format("{}/{}", first.text(), bits - (first.is_v4() ? kMappedBits : 0));
}

bool is_public(const Range& range) {
  static const Range translated = Range::parse("64:ff9b::/96").value();
  static const std::vector<Range> reserved = [] {
    std::vector<Range> ranges;
    for (const std::string_view text : split(kReserved, ' '))
      ranges.push_back(Range::parse(text).value());
    return ranges;
  }();
  if (translated.contains(range))
    return is_public(Range{Address::v4(range.first.last_four()), range.bits});
  return std::ranges::none_of(reserved, [&](const Range& block) { return block.contains(range); });
}

bool is_loopback(const Address& address) {
  if (!address.is_v4()) return address == kLoopback6 || address == Address();
  return address.last_four() >> 24 == 127 || address.last_four() == 0;
}

}  // namespace stockade
