#include "engine/groups/group_router.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>

#include "base/container.h"

namespace stockade::engine {
namespace {

// Bytes past the end read as zero.
template <typename Header>
Header header_at(std::string_view packet, size_t offset) {
  Header header{};
  if (offset < packet.size())
    std::memcpy(&header, &packet[offset], std::min(sizeof header, packet.size() - offset));
  return header;
}

void set_checksum(std::string& bytes, size_t place) {
  uint32_t sum = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += 2)
    sum += header_at<uint16_t>(bytes, offset);
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  const auto checksum = static_cast<uint16_t>(~sum);
  std::memcpy(&bytes[place], &checksum, sizeof checksum);
}

// So that the sender fails at once, and does not wait.
std::string host_unreachable(std::string_view packet) {
  const auto original = header_at<iphdr>(packet, 0);
  std::string message = std::string(sizeof(icmphdr), '\0').append(packet.substr(0, 128));
  message[0] = ICMP_DEST_UNREACH;
  message[1] = ICMP_HOST_UNREACH;
  set_checksum(message, offsetof(icmphdr, checksum));
  const iphdr header{.ihl = sizeof(iphdr) / 4,
                     .version = 4,
                     .tot_len = htons(sizeof(iphdr) + message.size()),
                     .ttl = IPDEFTTL,
                     .protocol = IPPROTO_ICMP,
                     .saddr = original.daddr,
                     .daddr = original.saddr};
  std::string start(reinterpret_cast<const char*>(&header), sizeof header);
  set_checksum(start, offsetof(iphdr, check));
  return start + message;
}

}  // namespace

void GroupRouter::route(size_t from, std::string_view packet) {
  const auto header = header_at<iphdr>(packet, 0);
  const Member& sender = members_.at(from);
  const bool is_known = header.protocol == IPPROTO_TCP || header.protocol == IPPROTO_UDP ||
                        header.protocol == IPPROTO_ICMP;
  if (header.version != 4 || !is_known ||
      ntohl(header.saddr) != (kGroupNetwork | sender.host_number))
    return;
  const auto receiver = std::ranges::find_if(members_, [&](const Member& member) {
    return member.host_number != 0 && (kGroupNetwork | member.host_number) == ntohl(header.daddr);
  });
  if (receiver != members_.end()) {
    const size_t to = receiver - members_.begin();
    const bool is_denied = std::ranges::none_of(
        sender.networks, [&](const std::string& one) { return receiver->networks.contains(one); });
    if (is_recorded(from, to, packet, is_denied) && !is_denied && hooks_.deliver(to, packet))
      return;
  }
  if (header.protocol != IPPROTO_ICMP) hooks_.deliver(from, host_unreachable(packet));
}

// A task has no raw socket, so its TCP begins with a SYN, and its ICMP only reports errors.
bool GroupRouter::is_recorded(size_t from, size_t to, std::string_view packet, bool is_denied) {
  constexpr size_t kMostRemembered = 100'000;
  const auto header = header_at<iphdr>(packet, 0);
  const auto ports =
      header_at<tcphdr>(packet, size_t{header.ihl} * 4);  // UDP has them in the same place.
  const uint16_t source = ntohs(ports.th_sport);
  const uint16_t port = ntohs(ports.th_dport);
  const bool is_udp = header.protocol == IPPROTO_UDP;
  const bool opens = header.protocol == IPPROTO_TCP
                         ? (ports.th_flags & (TH_SYN | TH_ACK)) == TH_SYN
                         : is_udp && !datagrams_.contains({to, from, IPPROTO_UDP, port, source});
  if (!opens || (ntohs(header.frag_off) & IP_OFFMASK) != 0) return true;
  for (std::set<Flow>* flows : {&recorded_, &datagrams_}) {
    if (flows->size() >= kMostRemembered) flows->clear();
  }
  const Flow flow{from, to, header.protocol, 0, port};
  if (!recorded_.contains(flow)) {
    const char* protocol = is_udp ? "udp" : "tcp";
    if (!hooks_.record(from, {members_[to].name, protocol, port, false, is_denied}) ||
        (!is_denied && !hooks_.record(to, {members_[from].name, protocol, port, true, false})))
      return false;
    recorded_.insert(flow);
  }
  if (is_udp) datagrams_.insert({from, to, IPPROTO_UDP, source, port});
  return true;
}

void GroupRouter::forget(size_t member) {
  for (std::set<Flow>* flows : {&recorded_, &datagrams_})
    std::erase_if(*flows, [&](const Flow& flow) {
      return std::get<0>(flow) == member || std::get<1>(flow) == member;
    });
}

}  // namespace stockade::engine
