#include "gateway/dns/name_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "common/gateway_protocol.h"
#include "gateway/io/stream.h"
#include "gateway/refusal.h"

namespace stockade {
namespace {

std::string answer(const Query& query, const Access& access, Names& names, Link& link) {
  const std::optional<std::string> name =
      Address::parse(query.name()) ? std::nullopt : normal_host(query.name());
  const std::string via = inside::kNameServer.text();
  const Decision decision =
      name ? access.for_name(*name) : Decision{.rule = "it is not a host's name"};
  if (name != kLocalhost && (decision.denies() || name->ends_with(".arpa"))) {
    if (!query.is_incidental()) link.report(name.value_or(query.name()), Refusal(decision), via);
    return query.reply(Query::Code::kNoSuchName);
  }
  if (!query.wants_ipv4()) return query.reply(Query::Code::kFine);
  const std::optional<Address> address = name == kLocalhost ? kLoopback4 : names.address_of(*name);
  if (!address) link.report(*name, Refusal("the task has looked up too many names"), via);
  return query.reply(address ? Query::Code::kFine : Query::Code::kFailure, address);
}

}  // namespace

void serve_names(int socket, const Access& access, Names& names, Link& link) {
  Readiness readiness(socket);
  std::array<char, 512> packet;
  for (;; Fiber::take_turns()) {
    sockaddr_in sender{};
    socklen_t sender_size = sizeof sender;
    auto* const from = reinterpret_cast<sockaddr*>(&sender);
    const ssize_t size = recvfrom(socket, packet.data(), packet.size(), 0, from, &sender_size);
    if (size < 0) {
      readiness.wake_when_readable();
      Fiber::park();
    } else if (const std::optional<Query> query =
                   Query::parse({packet.data(), static_cast<size_t>(size)})) {
      const std::string reply = answer(*query, access, names, link);
      sendto(socket, reply.data(), reply.size(), 0, from, sender_size);
    }
  }
}

}  // namespace stockade
