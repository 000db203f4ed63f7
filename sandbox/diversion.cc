// Debian has no static libmnl, so these few fixed messages are put together here.

#include "sandbox/diversion.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/if_tun.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/container.h"
#include "base/error.h"

namespace stockade::sandbox {
namespace {

using namespace std::string_literals;

constexpr int kLoopbackDevice = 1;

template <typename Plain>
std::string bytes_of(const Plain& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

std::string bytes_of(const Address& address) {
  return {address.bytes.begin() + (address.is_v4() ? 12 : 0), address.bytes.end()};
}

std::string attribute(uint16_t type, const std::string& payload) {
  std::string made =
      bytes_of(nlattr{static_cast<uint16_t>(sizeof(nlattr) + payload.size()), type}) + payload;
  made.resize(NLMSG_ALIGN(made.size()));
  return made;
}

std::string nested(uint16_t type, const std::string& attributes) {
  return attribute(type | NLA_F_NESTED, attributes);
}

std::string number(uint16_t type, uint32_t value) {
  return attribute(type, bytes_of(htonl(value)));
}

std::string message(uint16_t type, const std::string& payload) {
  return bytes_of(nlmsghdr{static_cast<uint32_t>(sizeof(nlmsghdr) + payload.size()), type,
                           NLM_F_REQUEST | NLM_F_CREATE}) +
         payload;
}

// The kernel acts before send returns, and replies only to a message that failed.
Fd send_to_kernel(int protocol, const std::string& messages, const char* action) {
  Fd link(check(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol), "{}", action));
  check(send(link.get(), messages.data(), messages.size(), 0), "{}", action);
  struct {
    nlmsghdr header;
    nlmsgerr failure;
  } reply{};
  if (recv(link.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0 && errno == EAGAIN) return link;
  throw Error::from_errno(reply.failure.error < 0 ? -reply.failure.error : errno, action);
}

// Every address is local, and is reached from the loopback's, so that replies are not diverted.
std::string routing(uint8_t family) {
  const bool is_v4 = family == AF_INET;
  std::string messages =
      message(RTM_NEWROUTE, bytes_of(rtmsg{.rtm_family = family,
                                           .rtm_table = RT_TABLE_LOCAL,
                                           .rtm_protocol = RTPROT_STATIC,
                                           .rtm_scope = RT_SCOPE_HOST,
                                           .rtm_type = RTN_LOCAL}) +
                                attribute(RTA_OIF, bytes_of(kLoopbackDevice)) +
                                attribute(RTA_PREFSRC, bytes_of(is_v4 ? kLoopback4 : kLoopback6)));
  if (!is_v4) return messages;
  // With 127.0.0.1 alone, glibc's AI_ADDRCONFIG finds no IPv4 and asks for none.
  return messages +
         message(RTM_NEWADDR, bytes_of(ifaddrmsg{family, 8, 0, RT_SCOPE_HOST, kLoopbackDevice}) +
                                  attribute(IFA_LOCAL, bytes_of(Address::v4(0x7f000002))));
}

std::string expression(const char* name, const std::string& attributes) {
  return nested(NFTA_LIST_ELEM,
                attribute(NFTA_EXPR_NAME, name + "\0"s) + nested(NFTA_EXPR_DATA, attributes));
}

std::string load(uint32_t into, const std::string& bytes) {
  return expression("immediate",
                    number(NFTA_IMMEDIATE_DREG, into) +
                        nested(NFTA_IMMEDIATE_DATA, attribute(NFTA_DATA_VALUE, bytes)));
}

// Goes on with a rule only if the destination begins with `prefix`, or with NFT_CMP_NEQ does not.
std::string destination(uint8_t family, uint32_t comparison, const std::string& prefix) {
  return expression("payload", number(NFTA_PAYLOAD_DREG, NFT_REG_1) +
                                   number(NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER) +
                                   number(NFTA_PAYLOAD_OFFSET, family == AF_INET ? 16 : 24) +
                                   number(NFTA_PAYLOAD_LEN, prefix.size())) +
         expression("cmp", number(NFTA_CMP_SREG, NFT_REG_1) + number(NFTA_CMP_OP, comparison) +
                               nested(NFTA_CMP_DATA, attribute(NFTA_DATA_VALUE, prefix)));
}

// In nft's words: TESTS tproxy to LISTENER. No UDP socket is there, so UDP is refused.
std::string rule(uint8_t family, const std::string& tests, const SocketAddress& listener) {
  return tests + load(NFT_REG_1, bytes_of(listener.address)) +
         load(NFT_REG_2, bytes_of(htons(listener.port))) +
         expression("tproxy", number(NFTA_TPROXY_FAMILY, family) +
                                  number(NFTA_TPROXY_REG_ADDR, NFT_REG_1) +
                                  number(NFTA_TPROXY_REG_PORT, NFT_REG_2));
}

std::string filtering(uint8_t family, const std::string& tests, const SocketAddress& listener) {
  const std::string name = "stockade\0"s;
  const std::string batch =
      bytes_of(nfgenmsg{AF_UNSPEC, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)});
  const auto add = [&](int kind, const std::string& attributes) {
    return message(NFNL_SUBSYS_NFTABLES << 8 | kind, bytes_of(nfgenmsg{family}) + attributes);
  };
  const std::string hook =
      number(NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING) + number(NFTA_HOOK_PRIORITY, 0);
  return message(NFNL_MSG_BATCH_BEGIN, batch) +
         add(NFT_MSG_NEWTABLE, attribute(NFTA_TABLE_NAME, name)) +
         add(NFT_MSG_NEWCHAIN, attribute(NFTA_CHAIN_TABLE, name) +
                                   attribute(NFTA_CHAIN_NAME, name) +
                                   nested(NFTA_CHAIN_HOOK, hook)) +
         add(NFT_MSG_NEWRULE, attribute(NFTA_RULE_TABLE, name) + attribute(NFTA_RULE_CHAIN, name) +
                                  nested(NFTA_RULE_EXPRESSIONS, rule(family, tests, listener))) +
         message(NFNL_MSG_BATCH_END, batch);
}

Fd divert(uint8_t family, const std::string& tests, const SocketAddress& listener) try {
  return send_to_kernel(NETLINK_NETFILTER, filtering(family, tests, listener),
                        "divert the task's connections to the gateway");
} catch (const Error& error) {
  throw error.with_cure(
      "load the kernel's modules nf_tables and nft_tproxy, or grant only localhost");
}

}  // namespace

void route_tcp_to_nowhere(bool is_v4) {
  constexpr uint8_t kTable = 100;
  const uint8_t family = is_v4 ? AF_INET : AF_INET6;
  // The rule is sent first and alone: a kernel without rules would put the route in the main table.
  send_to_kernel(
      NETLINK_ROUTE,
      message(RTM_NEWRULE,
              bytes_of(fib_rule_hdr{.family = family, .table = kTable, .action = FR_ACT_TO_TBL}) +
                  attribute(FRA_IP_PROTO, bytes_of(uint8_t{IPPROTO_TCP}))),
      "add a routing rule for the task's connections");
  send_to_kernel(
      NETLINK_ROUTE,
      message(RTM_NEWROUTE, bytes_of(rtmsg{.rtm_family = family,
                                           .rtm_table = kTable,
                                           .rtm_protocol = RTPROT_STATIC,
                                           .rtm_scope = RT_SCOPE_LINK,
                                           .rtm_type = RTN_UNICAST}) +
                                attribute(RTA_OIF, bytes_of(kLoopbackDevice)) +
                                (is_v4 ? attribute(RTA_PREFSRC, bytes_of(kLoopback4)) : "")),
      "route the task's connections");
}

Fd divert_connections_to(const SocketAddress& listener, bool except_to_group) {
  const bool is_v4 = listener.address.is_v4();
  const uint8_t family = is_v4 ? AF_INET : AF_INET6;
  send_to_kernel(NETLINK_ROUTE, routing(family), "route the task's connections");
  std::string tests = destination(family, NFT_CMP_NEQ, is_v4 ? "\x7f" : bytes_of(kLoopback6));
  if (is_v4 && except_to_group)
    tests += destination(family, NFT_CMP_NEQ, bytes_of(Address::v4(kGroupNetwork)).substr(0, 3));
  return divert(family, tests, listener);
}

Fd divert_own_address_to(const SocketAddress& listener) {
  return divert(AF_INET, destination(AF_INET, NFT_CMP_EQ, bytes_of(listener.address)), listener);
}

// The route is in the local table, which is searched before those that lead to the gateway.
Fd make_group_link(uint32_t host_number) try {
  constexpr uint32_t kLargestPacket = 65'520;
  constexpr uint8_t kPrefixBits = 24;
  Fd device = open_at(AT_FDCWD, "/dev/net/tun", O_RDWR | O_NONBLOCK);
  ifreq request{.ifr_ifrn = {"eth0"}};
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  check(ioctl(device.get(), TUNSETIFF, &request), "make a link to the group");
  const unsigned index = if_nametoindex("eth0");
  const std::string own = bytes_of(Address::v4(kGroupNetwork | (host_number & 0xff)));
  const ifinfomsg up{
      .ifi_index = static_cast<int>(index), .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  const rtmsg route{.rtm_family = AF_INET,
                    .rtm_dst_len = kPrefixBits,
                    .rtm_table = RT_TABLE_LOCAL,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_LINK,
                    .rtm_type = RTN_UNICAST};
  send_to_kernel(
      NETLINK_ROUTE,
      message(RTM_SETLINK, bytes_of(up) + attribute(IFLA_MTU, bytes_of(kLargestPacket))) +
          message(RTM_NEWADDR,
                  bytes_of(ifaddrmsg{AF_INET, kPrefixBits, 0, RT_SCOPE_UNIVERSE, index}) +
                      attribute(IFA_LOCAL, own)) +
          message(RTM_NEWROUTE,
                  bytes_of(route) + attribute(RTA_DST, bytes_of(Address::v4(kGroupNetwork))) +
                      attribute(RTA_OIF, bytes_of(index)) + attribute(RTA_PREFSRC, own)),
      "route the group's addresses");
  return device;
} catch (const Error& error) {
  throw error.with_cure(
      format("load the kernel's module tun, and let everyone open /dev/net/tun or {}", kSetupCure));
}

}  // namespace stockade::sandbox
