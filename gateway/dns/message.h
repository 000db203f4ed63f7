#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

// Reads and writes DNS messages (RFC 1035). Every packet that is read may be hostile.
namespace stockade::gateway::dns {

// The response codes that the gateway sends, with their numbers in DNS.
enum class Code : uint8_t { kFine = 0, kFailure = 2, kNoSuchName = 3 };

inline constexpr uint16_t kA = 1;
inline constexpr uint16_t kPtr = 12;
inline constexpr size_t kLargestDatagram = 512;
inline constexpr size_t kLargestMessage = UINT16_MAX;

// Returns the name, such as "SRV", of a record type that may be looked up outside. Returns "" for
// every other type, A and AAAA among them.
std::string_view forwarded_type_name(uint16_t type);

// A resource record. Names in it are in wire format, and not compressed.
struct Record {
  std::string owner;  // Empty for the name in the question.
  uint16_t type = 0;
  uint32_t seconds_to_live = 0;
  std::string data;

  static Record address(const Address& ipv4);
  static Record pointer(std::string_view name);
};

// What the gateway replies to one query.
struct Answer {
  Code code = Code::kFine;
  std::vector<Record> records;

  // Reads an outside server's reply. It keeps only the answer section's records of forwarded types,
  // and of those neither address hints nor keys to encrypt a TLS hello. A malformed reply is a
  // failure.
  static Answer from_outside(std::string_view packet);
};

// One question from the task.
class Query {
 public:
  // Returns nothing unless the packet is a standard query with one question.
  static std::optional<Query> parse(std::string_view packet);

  const std::string& name() const { return name_; }
  uint16_t type() const { return type_; }  // 0 unless the class is IN.
  // True for AAAA, HTTPS and PTR, which resolvers send unasked. Their denials are not recorded.
  bool is_incidental() const { return type_ == 28 || type_ == 65 || type_ == kPtr; }
  // The address that a name under in-addr.arpa or ip6.arpa stands for.
  std::optional<Address> reversed_address() const;

  // A reply longer than `most` bytes has no records, and tells the client to ask over TCP.
  std::string reply(const Answer& answer, size_t most = kLargestDatagram) const;

 private:
  std::string question_;  // The packet, up to the question's end.
  std::string name_;
  uint16_t type_ = 0;
};

// Convert a 16-bit number to big-endian bytes, and back.
std::string two_bytes(size_t number);
uint16_t number_in(std::string_view bytes);

}  // namespace stockade::gateway::dns
