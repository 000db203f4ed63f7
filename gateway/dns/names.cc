#include "gateway/dns/names.h"

#include <algorithm>

namespace stockade {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kFirst = 0x1c530001;  // 28.83.0.1
constexpr size_t kMostNames = 65'000;
constexpr size_t kHeaderSize = 12;

}  // namespace

std::optional<Address> Names::address_of(const std::string& name) {
  if (!numbers_.contains(name)) {
    if (names_.size() == kMostNames) return std::nullopt;
    names_.push_back(&numbers_.emplace(name, names_.size()).first->first);
  }
  return Address::v4(kFirst + numbers_.at(name));
}

const std::string* Names::name_at(const Address& address) const {
  const uint32_t number = address.last_four() - kFirst;
  return address.is_v4() && number < names_.size() ? names_[number] : nullptr;
}

// RFC 1035, section 4.1: a standard query with one question, whose name is not compressed.
std::optional<Query> Query::parse(std::string_view packet) {
  const auto byte = [&](size_t at) {
    return at < packet.size() ? static_cast<uint8_t>(packet[at]) : 0;
  };
  if (packet.size() < kHeaderSize || (byte(2) & 0xf8) != 0 || packet.substr(4, 2) != "\0\1"sv)
    return std::nullopt;
  Query query;
  size_t at = kHeaderSize;
  for (; byte(at) != 0; at += 1 + byte(at)) {
    std::string label(packet.substr(at + 1, byte(at)));
    if (byte(at) > 63) return std::nullopt;
    std::ranges::replace(label, '.', '?');  // Or it would read as two.
    query.name_ += (at == kHeaderSize ? "" : ".") + label;
  }
  if (at + 5 > packet.size()) return std::nullopt;
  query.type_ = byte(at + 1) << 8 | byte(at + 2);
  query.question_ = packet.substr(0, at + 5);
  return query;
}

std::string Query::reply(Code code, const std::optional<Address>& address) const {
  std::string packet = question_;
  packet[2] = static_cast<char>(0x84 | (packet[2] & 1));         // An answer, with authority.
  packet[3] = static_cast<char>(0x80 | static_cast<int>(code));  // Recursion is available.
  packet.replace(6, 6, address ? "\0\1\0\0\0\0"sv : "\0\0\0\0\0\0"sv);
  if (!address) return packet;
  packet += "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4"sv;  // The question's name, A, IN, for 60 s, 4 bytes.
  return packet.append(address->bytes.begin() + 12, address->bytes.end());
}

}  // namespace stockade
