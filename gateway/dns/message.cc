#include "gateway/dns/message.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stockade::gateway::dns {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestWireName = 255;
constexpr uint16_t kInternet = 1;
constexpr uint32_t kLocalSecondsToLive = 60;

struct Type {
  uint16_t number;
  std::string_view name;
  // The fields that begin the record's data: a digit for that many bytes, n for a name, s for a
  // string with a length, and p for the parameters of a service binding. What follows is copied.
  std::string_view layout;
};

constexpr auto kForwardedTypes = std::to_array<Type>({
    {2, "NS", "n"},      {5, "CNAME", "n"},      {6, "SOA", "nn"},   {kPtr, "PTR", "n"},
    {13, "HINFO", ""},   {15, "MX", "2n"},       {16, "TXT", ""},    {29, "LOC", ""},
    {33, "SRV", "6n"},   {35, "NAPTR", "4sssn"}, {37, "CERT", ""},   {39, "DNAME", "n"},
    {43, "DS", ""},      {44, "SSHFP", ""},      {48, "DNSKEY", ""}, {52, "TLSA", ""},
    {64, "SVCB", "2np"}, {65, "HTTPS", "2np"},   {99, "SPF", ""},    {256, "URI", ""},
    {257, "CAA", ""},
});

const Type* find_type(uint16_t number) {
  const auto* found = std::ranges::find(kForwardedTypes, number, &Type::number);
  return found == kForwardedTypes.end() ? nullptr : found;
}

// Reads a part of a packet. Each method throws if that part is too short.
class Reader {
 public:
  Reader(std::string_view packet, std::string_view part) : packet_(packet), rest_(part) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() { return std::exchange(rest_, {}); }
  uint16_t number() { return number_in(bytes(2)); }

  std::string_view bytes(size_t count) {
    if (count > rest_.size()) throw Error("a DNS message is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string string() {
    const std::string size(bytes(1));
    return size + std::string(bytes(static_cast<uint8_t>(size[0])));
  }

  // Follows the pointers of a compressed name, which would mean nothing in another packet.
  std::string name() {
    std::string whole;
    Reader elsewhere = *this;
    Reader* from = this;
    for (size_t steps = 0; steps < kLongestWireName && whole.size() < kLongestWireName; ++steps) {
      const auto lead = static_cast<uint8_t>(from->at_end() ? 0 : from->rest_[0]);
      if (lead >= 0xc0) {
        const size_t offset = from->number() & 0x3fffU;
        elsewhere.rest_ = packet_.substr(std::min(offset, packet_.size()));
        from = &elsewhere;
        continue;
      }
      if (lead > kLongestLabel) break;
      whole += from->string();
      if (lead == 0) return whole;
    }
    throw Error("a DNS name is malformed");
  }

 private:
  std::string_view packet_;
  std::string_view rest_;
};

// A hint would have the client dial a real address, and an encrypted hello would hide the name
// that a tunnel checks. The list of mandatory keys goes too, since it may name those.
std::string usable_parameters(Reader& data) {
  constexpr std::array<uint16_t, 4> kDropped = {0, 4, 5, 6};  // mandatory, ipv4hint, ech, ipv6hint
  std::string kept;
  while (!data.at_end()) {
    const uint16_t key = data.number();
    const std::string_view value = data.bytes(data.number());
    if (std::ranges::count(kDropped, key) == 0)
      kept.append(two_bytes(key)).append(two_bytes(value.size())).append(value);
  }
  return kept;
}

std::string portable_data(const Type& type, Reader data) {
  std::string made;
  for (const char field : type.layout) {
    if (field == 'n') {
      made += data.name();
    } else if (field == 's') {
      made += data.string();
    } else if (field == 'p') {
      made += usable_parameters(data);
    } else {
      made += data.bytes(field - '0');
    }
  }
  return made.append(data.rest());
}

Answer read_answer(std::string_view packet) {
  Reader reader(packet, packet);
  reader.bytes(2);
  const auto code = static_cast<Code>(reader.number() & 0xfU);
  if (code != Code::kFine && code != Code::kNoSuchName) return {Code::kFailure};
  size_t questions = reader.number();
  size_t records = reader.number();
  reader.bytes(4);
  std::string asked;
  for (; questions > 0; --questions) {
    asked = lower_case(reader.name());
    reader.bytes(4);
  }
  Answer answer{code};
  for (; records > 0; --records) {
    Record record{reader.name(), reader.number()};
    if (lower_case(record.owner) == asked) record.owner.clear();
    const bool is_internet = reader.number() == kInternet;
    record.seconds_to_live = static_cast<uint32_t>(reader.number()) << 16U;
    record.seconds_to_live |= reader.number();
    const Reader data(packet, reader.bytes(reader.number()));
    const Type* type = find_type(record.type);
    if (!type || !is_internet) continue;
    record.data = portable_data(*type, data);
    answer.records.push_back(std::move(record));
  }
  return answer;
}

}  // namespace

std::string two_bytes(size_t number) {
  return {static_cast<char>(number >> 8U), static_cast<char>(number)};
}

uint16_t number_in(std::string_view bytes) {
  return static_cast<uint8_t>(bytes.at(0)) << 8U | static_cast<uint8_t>(bytes.at(1));
}

std::string_view forwarded_type_name(uint16_t type) {
  const Type* found = find_type(type);
  return found ? found->name : "";
}

Record Record::address(const Address& ipv4) {
  return {"", kA, kLocalSecondsToLive, {ipv4.bytes.begin() + 12, ipv4.bytes.end()}};
}

Record Record::pointer(std::string_view name) {
  std::string wire;
  for (const std::string_view label : split(name, '.'))
    wire.append(1, static_cast<char>(label.size())).append(label);
  return {"", kPtr, kLocalSecondsToLive, wire + '\0'};
}

Answer Answer::from_outside(std::string_view packet) {
  try {
    return read_answer(packet);
  } catch (const Error&) {
    return {Code::kFailure};
  }
}

// See RFC 1035, section 4.1. A compressed name is refused.
std::optional<Query> Query::parse(std::string_view packet) {
  const auto byte = [&](size_t at) {
    return at < packet.size() ? static_cast<uint8_t>(packet[at]) : 0U;
  };
  if (packet.size() < kHeaderSize || (byte(2) & 0xf8U) != 0 || packet.substr(4, 2) != "\0\1"sv)
    return std::nullopt;
  Query query;
  size_t at = kHeaderSize;
  for (; byte(at) != 0; at += 1 + byte(at)) {
    std::string label(packet.substr(at + 1, byte(at)));
    if (byte(at) > kLongestLabel || at > kHeaderSize + kLongestWireName) return std::nullopt;
    std::ranges::replace(label, '.', '?');  // The label would otherwise read as two.
    query.name_ += (at == kHeaderSize ? "" : ".") + label;
  }
  if (at + 5 > packet.size()) return std::nullopt;
  if (number_in(packet.substr(at + 3)) == kInternet) query.type_ = number_in(packet.substr(at + 1));
  query.question_ = packet.substr(0, at + 5);
  return query;
}

std::optional<Address> Query::reversed_address() const {
  const std::string name = lower_case(name_);
  std::vector<std::string_view> labels = split(name, '.');
  if (labels.size() < 2) return std::nullopt;
  labels.resize(labels.size() - 2);
  std::ranges::reverse(labels);
  const std::string text = join(labels, ".");
  if (name.ends_with(".in-addr.arpa") && text.find(':') == std::string::npos)
    return Address::parse(text);
  if (!name.ends_with(".ip6.arpa") || labels.size() != 32 || text.size() != 63) return std::nullopt;
  std::string groups;
  for (size_t index = 0; index < labels.size(); ++index)
    groups.append(index > 0 && index % 4 == 0 ? ":" : "").append(labels[index]);
  return Address::parse(groups);
}

std::string Query::reply(const Answer& answer, size_t most) const {
  std::string records;
  for (const Record& record : answer.records) {
    records += record.owner.empty() ? "\xc0\x0c" : record.owner;  // Points to the question's name.
    records += two_bytes(record.type) + two_bytes(kInternet);
    records += two_bytes(record.seconds_to_live >> 16U) + two_bytes(record.seconds_to_live);
    records += two_bytes(record.data.size()) + record.data;
  }
  const bool is_cut = question_.size() + records.size() > most;
  std::string packet = question_;
  // An answer, with authority. Recursion is available.
  packet[2] = static_cast<char>((is_cut ? 0x86 : 0x84) | (packet[2] & 1));
  packet[3] = static_cast<char>(0x80 | static_cast<int>(answer.code));
  packet.replace(6, 6, two_bytes(is_cut ? 0 : answer.records.size()).append(4, '\0'));
  return is_cut ? packet : packet + records;
}

}  // namespace stockade::gateway::dns
