#include "gateway/dns/name_server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <list>

#include "base/inside.h"
#include "base/text.h"
#include "gateway/io/fiber.h"
#include "gateway/io/stream.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

constexpr size_t kMostOpenLookups = 64;
constexpr size_t kMostServiceNames = 32;

}  // namespace

void NameServer::report(const std::string& target, const Error& error) {
  gateway_.supervisor.report(target, error, inside::kNameServer.text());
}

NameServer::Step NameServer::consider(const dns::Query& query) {
  if (const std::optional<Address> address = query.reversed_address())
    return consider_address(query, *address);
  const policies::Access& access = gateway_.access;
  const std::optional<std::string> name =
      Address::parse(query.name()) ? std::nullopt : policies::normal_host(query.name());
  if (name == policies::kLocalhost) {
    if (query.type() != dns::kA) return dns::Answer{};
    return dns::Answer{.records = {dns::Record::address(kLoopback4)}};
  }
  const auto& peers = gateway_.policy.network.peers;
  if (const auto peer = peers.find(lower_case(query.name())); peer != peers.end()) {
    dns::Answer answer;
    for (const Address& address : peer->second) {
      if (query.type() == dns::kA) answer.records.push_back(dns::Record::address(address));
    }
    return answer;
  }
  const bool is_forwarded = !dns::forwarded_type_name(query.type()).empty();
  const std::string host = !name          ? query.name()
                           : is_forwarded ? access.host_of_lookup(*name)
                                          : *name;
  const policies::Decision decision =
      name ? access.for_name(host) : policies::Decision{.rule = "it is not a host's name"};
  if (!name || decision.denies() || host.ends_with(".arpa")) {
    if (!query.is_incidental()) report(host, Refusal(decision));
    return dns::Answer{dns::Code::kNoSuchName};
  }
  if (is_forwarded && access.may_look_up(host) && !host.ends_with(".localhost"))
    return Lookup{*name, host, query.type()};
  if (query.type() != dns::kA) return dns::Answer{};
  if (const std::optional<Address> address = gateway_.addresses.address_of(host))
    return dns::Answer{.records = {dns::Record::address(*address)}};
  report(host, Refusal("the task has looked up too many names"));
  return dns::Answer{dns::Code::kFailure};
}

NameServer::Step NameServer::consider_address(const dns::Query& query,
                                              const Address& address) const {
  if (query.type() != dns::kPtr) return dns::Answer{dns::Code::kNoSuchName};
  for (const auto& [peer, addresses] : gateway_.policy.network.peers) {
    if (addresses == std::vector{address})
      return dns::Answer{.records = {dns::Record::pointer(peer)}};
  }
  if (const std::string* name = gateway_.addresses.name_at(address))
    return dns::Answer{.records = {dns::Record::pointer(*name)}};
  const std::optional<std::string> name = policies::normal_host(query.name());
  if (!name || is_loopback(address) || !gateway_.access.may_look_up(address.text()))
    return dns::Answer{dns::Code::kNoSuchName};
  return Lookup{*name, address.text(), dns::kPtr};
}

void NameServer::authorise(const Lookup& lookup) {
  gateway_.authoriser.authorise_sending({lookup.host, inside::kNameServer.port});
  // The operator may have been asked just now, and have revoked the host meanwhile.
  if (!gateway_.access.may_look_up(lookup.host)) throw Refusal("it is no longer granted");
  // Limit distinct service names, since the task could leak data in their labels.
  if (lookup.name == lookup.host || Address::parse(lookup.host)) return;
  if (!service_names_.contains(lookup.name) && service_names_.size() == kMostServiceNames) {
    throw Refusal(format("the task has looked up {} names of services", kMostServiceNames),
                  "--allow " + lookup.name);
  }
  service_names_.insert(lookup.name);
}

dns::Answer NameServer::look_up(const Lookup& lookup) {
  try {
    authorise(lookup);
    return gateway_.dialer.look_up(lookup.host, lookup.name, lookup.type);
  } catch (const Refusal& refusal) {
    report(lookup.name, refusal);
    return {dns::Code::kNoSuchName};
  } catch (const Error&) {
    return {dns::Code::kFailure};  // The task has run out of uploads, and is being ended.
  }
}

void NameServer::serve_datagrams(int socket) {
  Readiness readiness(socket);
  std::array<char, dns::kLargestDatagram> packet;
  std::list<Fiber> lookups;
  for (;; Fiber::yield_if_overdue()) {
    sockaddr_in sender{};
    socklen_t sender_size = sizeof sender;
    const ssize_t size = recvfrom(socket, packet.data(), packet.size(), 0,
                                  reinterpret_cast<sockaddr*>(&sender), &sender_size);
    if (size < 0) {
      readiness.wake_when_readable();
      Fiber::suspend();
      continue;
    }
    const auto query = dns::Query::parse({packet.data(), static_cast<size_t>(size)});
    if (!query) continue;
    const auto send = [socket, sender, query = *query](const dns::Answer& answer) {
      const std::string reply = query.reply(answer);
      sendto(socket, reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&sender),
             sizeof sender);
    };
    const Step step = consider(*query);
    lookups.remove_if([](const Fiber& fiber) { return fiber.is_done(); });
    if (const auto* answer = std::get_if<dns::Answer>(&step)) {
      send(*answer);
    } else if (lookups.size() < kMostOpenLookups) {  // Otherwise the client asks again.
      lookups.emplace_back(
          [this, send, lookup = std::get<Lookup>(step)] { send(look_up(lookup)); });
    }
  }
}

// Each message follows its size in two bytes.
void NameServer::serve_connection(Fd socket) {
  try {
    Socket client(std::move(socket));
    for (std::string unread;; Fiber::yield_if_overdue()) {
      while (unread.size() < 2 || unread.size() - 2 < dns::number_in(unread)) {
        const Deadline deadline(std::chrono::seconds(30), "hear a question");
        const std::string more = client.read();
        if (more.empty()) return client.finish();
        unread += more;
      }
      const size_t size = dns::number_in(unread);
      const auto query = dns::Query::parse(std::string_view(unread).substr(2, size));
      if (!query) return;
      unread.erase(0, 2 + size);
      Step step = consider(*query);
      if (const auto* lookup = std::get_if<Lookup>(&step)) step = look_up(*lookup);
      const std::string reply = query->reply(std::get<dns::Answer>(step), dns::kLargestMessage);
      client.write(dns::two_bytes(reply.size()) + reply);
    }
  } catch (const Error&) {
    return;  // The client broke off, or said nothing.
  }
}

}  // namespace stockade::gateway
