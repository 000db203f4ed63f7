#include "sandbox/unrouted.h"

#include <linux/filter.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>
#include <span>

#include "base/container.h"
#include "base/error.h"
#include "sandbox/diversion.h"

namespace stockade::sandbox {
namespace {

constexpr uint32_t kKeptBytes = 128;
constexpr size_t kIcmpHeader = 8;

// Keeps a TCP packet that has SYN alone, and is not for 127.0.0.0/8.
constexpr auto kFirstPackets4 = std::to_array<sock_filter>({
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(iphdr, daddr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IN_LOOPBACKNET, 5, 0),
    BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
    BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(tcphdr, th_flags)),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, kKeptBytes),
    BPF_STMT(BPF_RET | BPF_K, 0),
});

// IPv6 discards a packet that is routed to the loopback device, and quotes it in an error, which
// comes too early to fail the call. Keeps such an error, unless it is marked as our own repetition.
constexpr auto kFirstPackets6 = std::to_array<sock_filter>({
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ICMP6_DST_UNREACH << 8 | ICMP6_DST_UNREACH_NOROUTE, 0, 5),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kIcmpHeader - 1),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 3),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kIcmpHeader + offsetof(ip6_hdr, ip6_nxt)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, kKeptBytes),
    BPF_STMT(BPF_RET | BPF_K, 0),
});

constexpr auto kNoPackets = std::to_array<sock_filter>({BPF_STMT(BPF_RET | BPF_K, 0)});

Fd raw_socket(bool is_v4, int protocol, std::span<const sock_filter> steps) {
  Fd raw(
      check(socket(is_v4 ? AF_INET : AF_INET6, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol),
            "make a raw socket"));
  const sock_fprog program{static_cast<uint16_t>(steps.size()),
                           const_cast<sock_filter*>(steps.data())};
  check(setsockopt(raw.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program),
        "filter a raw socket");
  return raw;
}

// Bytes past the end read as zero.
template <typename Plain>
Plain plain_at(std::string_view bytes, size_t offset) {
  Plain plain{};
  if (offset < bytes.size())
    std::memcpy(&plain, &bytes[offset], std::min(sizeof plain, bytes.size() - offset));
  return plain;
}

std::string net_unreachable(std::string_view packet) {
  std::string message = std::string(kIcmpHeader, '\0').append(packet);
  message[0] = ICMP_DEST_UNREACH;
  message[1] = ICMP_NET_UNREACH;
  uint32_t sum = 0;
  for (size_t offset = 0; offset < message.size(); offset += 2)
    sum += plain_at<uint16_t>(message, offset);
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  const auto checksum = static_cast<uint16_t>(~sum);
  std::memcpy(&message[offsetof(icmphdr, checksum)], &checksum, sizeof checksum);
  return message;
}

}  // namespace

std::optional<UnroutedConnections> UnroutedConnections::open(bool is_v4) {
  try {
    route_tcp_to_nowhere(is_v4);
  } catch (const Error& error) {
    const int code = error.code();  // EACCES: IPv6 is turned off.
    if (!is_v4 && (code == EAFNOSUPPORT || code == EOPNOTSUPP || code == EACCES)) return {};
    throw error.with_cure("use a kernel that is built with CONFIG_IP_MULTIPLE_TABLES");
  }
  if (is_v4) {
    return UnroutedConnections(raw_socket(true, IPPROTO_TCP, kFirstPackets4),
                               raw_socket(true, IPPROTO_ICMP, kNoPackets));
  }
  Fd listener = raw_socket(false, IPPROTO_ICMPV6, kFirstPackets6);
  Fd sender = duplicate(listener.get());
  return UnroutedConnections(std::move(listener), std::move(sender));
}

UnroutedConnections::UnroutedConnections(Fd listener, Fd sender)
    : listener_(std::move(listener)), sender_(std::move(sender)) {}

void UnroutedConnections::refuse_waiting(
    const std::function<void(const SocketAddress&)>& on_attempt, bool except_to_group) {
  constexpr int kMostAtOnce = 64;  // So that a flood delays no timer.
  constexpr size_t kMostRepeated = 256;
  for (int taken = 0; taken < kMostAtOnce; ++taken) {
    std::string packet(kKeptBytes, '\0');
    sockaddr_storage from{};
    socklen_t from_size = sizeof from;
    const ssize_t size = recvfrom(listener_.get(), packet.data(), packet.size(), 0,
                                  reinterpret_cast<sockaddr*>(&from), &from_size);
    if (size < 0 && errno == EAGAIN) return;
    packet.resize(check(size, "hear of a connection"));
    Refusal refusal;
    if (from.ss_family == AF_INET) {
      const auto header = plain_at<iphdr>(packet, 0);
      if (except_to_group && is_in_group_network(Address::v4(ntohl(header.daddr)))) continue;
      on_attempt({Address::v4(ntohl(header.daddr)),
                  ntohs(plain_at<tcphdr>(packet, size_t{header.ihl} * 4).th_dport)});
      refusal = {true, net_unreachable(packet)};
    } else {
      on_attempt({plain_at<Address>(packet, kIcmpHeader + offsetof(ip6_hdr, ip6_dst)),
                  ntohs(plain_at<tcphdr>(packet, kIcmpHeader + sizeof(ip6_hdr)).th_dport)});
      packet.at(kIcmpHeader - 1) = 1;
      refusal = {false, packet};
    }
    send(refusal);
    if (sent_.size() == kMostRepeated) sent_.erase(sent_.begin());
    sent_.push_back(std::move(refusal));
  }
}

void UnroutedConnections::refuse_again() {
  for (const Refusal& refusal : std::exchange(sent_, {})) send(refusal);
}

// If it cannot be sent, the task's kernel repeats the attempt, which is then refused anew.
void UnroutedConnections::send(const Refusal& refusal) const {
  const auto send_to = [&](const auto& address) {
    sendto(sender_.get(), refusal.message.data(), refusal.message.size(), 0,
           reinterpret_cast<const sockaddr*>(&address), sizeof address);
  };
  if (refusal.is_v4) return send_to(sockaddr_in{AF_INET, 0, {htonl(INADDR_LOOPBACK)}});
  send_to(sockaddr_in6{AF_INET6, 0, 0, in6addr_loopback});
}

}  // namespace stockade::sandbox
