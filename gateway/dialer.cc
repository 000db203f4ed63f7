#include "gateway/dialer.h"

#include <sys/socket.h>

#include <algorithm>
#include <chrono>

#include "base/http/writer.h"
#include "base/inside.h"
#include "base/text.h"
#include "gateway/http/forward_proxy.h"
#include "gateway/http/strict_parser.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostAddresses = 8;
constexpr size_t kMostRememberedRefusals = 4096;

void connect_to_any(ExternalConnection& external, const std::vector<Address>& addresses,
                    uint16_t port) {
  for (const Address& address : addresses) {
    const bool is_last = &address == &addresses.back();
    try {
      external.socket = std::make_unique<Socket>(make_socket(address.is_v4(), SOCK_STREAM));
      external.socket->connect({address, port}, is_last ? 30s : 3s);
      external.address = address.text();
      return;
    } catch (const Error&) {
      if (is_last) throw;
    }
  }
}

}  // namespace

bool is_exempt(const policies::Endpoint& endpoint, std::string_view no_proxy) {
  return std::ranges::any_of(split(no_proxy, ','), [&](std::string_view entry) {
    entry = trim(entry);
    if (entry == "*") return true;
    entry.remove_prefix(std::min(entry.size(), entry.find_first_not_of("*.")));
    try {
      const policies::Target target = policies::Target::parse(entry);
      return target.covers(endpoint) ||
             (target.has_port(endpoint.port) && endpoint.host.ends_with("." + target.name));
    } catch (const Error&) {
      return false;  // The entry may be in another program's syntax.
    }
  });
}

Dialer::Dialer(EventLoop& loop, SupervisorClient& supervisor, const policies::Access& access,
               TrafficTotals& totals, std::optional<Url> proxy, std::string no_proxy)
    : supervisor_(supervisor),
      access_(access),
      totals_(totals),
      resolver_(loop),
      proxy_(std::move(proxy)),
      no_proxy_(std::move(no_proxy)) {}

bool Dialer::goes_by_proxy(const policies::Endpoint& endpoint) const {
  const bool is_here = endpoint.host == policies::kLocalhost ||
                       endpoint.host.ends_with(".localhost") ||
                       is_loopback(endpoint.address().value_or(Address::v4(UINT32_MAX)));
  return proxy_ && !is_here && !access_.mapping_of(endpoint.host) &&
         !is_exempt(endpoint, no_proxy_);
}

std::vector<Address> Dialer::addresses_of(const std::string& host, bool is_optional) {
  if (const std::optional<Address> address = Address::parse(host)) return {*address};
  std::vector<Address> addresses = resolver_.resolve(host, is_optional ? 1s : 10s);
  if (addresses.empty() && !is_optional) throw Error(format("{} does not resolve", host));
  return addresses;
}

std::vector<Address> Dialer::permitted(const policies::Endpoint& endpoint,
                                       std::vector<Address> addresses) const {
  if (addresses.empty()) return addresses;
  const policies::Decision first = access_.for_address(endpoint, addresses.front());
  std::erase_if(addresses, [&](const Address& address) {
    return !access_.for_address(endpoint, address).allows();
  });
  if (addresses.empty()) throw Refusal(first);
  addresses.resize(std::min(addresses.size(), kMostAddresses));
  return addresses;
}

// A name that is looked up can carry data out, so it counts as an upload.
void Dialer::count_name(const std::string& name) {
  if (!totals_.upload_limit) return;
  if (totals_.sent + name.size() > *totals_.upload_limit) supervisor_.exhaust("upload");
  totals_.sent += name.size();
}

dns::Answer Dialer::look_up(const std::string& host, const std::string& name, uint16_t type) {
  count_name(name);
  supervisor_.record("lookup", {{"host", host},
                                {"name", name},
                                {"record", dns::forwarded_type_name(type)},
                                {"via", inside::kNameServer.text()}});
  // Behind a proxy the host may have no name server. Clients cope with an empty answer better than
  // with a failure.
  const bool is_optional = goes_by_proxy({host, inside::kNameServer.port});
  const dns::Answer answer =
      dns::Answer::from_outside(resolver_.query(name, type, is_optional ? 1s : 10s));
  return is_optional && answer.code == dns::Code::kFailure ? dns::Answer{} : answer;
}

bool Dialer::forwards_http(const policies::Endpoint& endpoint) const {
  return goes_by_proxy(endpoint) && ((endpoint.port == 80 && !endpoint.address()) ||
                                     refused_tunnels_.contains({endpoint.host, endpoint.port}));
}

std::unique_ptr<ExternalConnection> Dialer::dial(Route& route) {
  std::unique_ptr<ExternalConnection> external = connect(route);
  if (goes_by_proxy(route.endpoint)) open_tunnel(*external, route.endpoint);
  return external;
}

std::unique_ptr<ExternalConnection> Dialer::dial_proxy(Route& route) {
  if (!goes_by_proxy(route.endpoint)) throw Error("the host is not reached through a proxy");
  return connect(route);
}

// Behind a proxy the host may be unable to resolve the name. No address is then checked, and the
// proxy is trusted to resolve it.
std::unique_ptr<ExternalConnection> Dialer::connect(Route& route) {
  const policies::Endpoint& endpoint = route.endpoint;
  const bool by_proxy = goes_by_proxy(endpoint);
  const std::optional<Address> mapped = access_.mapping_of(endpoint.host);
  if (!mapped && endpoint.host != policies::kLocalhost) count_name(endpoint.host);
  std::vector<Address> addresses =
      permitted(endpoint, mapped ? std::vector{*mapped} : addresses_of(endpoint.host, by_proxy));
  route.dialled.insert(addresses.begin(), addresses.end());
  if (by_proxy) addresses = addresses_of(proxy_->host, false);

  Value texts = Value::Array{};
  for (const Address& address : addresses) texts.push(address.text());
  auto external = std::make_unique<ExternalConnection>(supervisor_, totals_, "connection",
                                                       Object{{"host", endpoint.host},
                                                              {"port", endpoint.port},
                                                              {"addresses", std::move(texts)},
                                                              {"by_proxy", by_proxy},
                                                              {"via", route.via}});
  connect_to_any(*external, addresses, by_proxy ? proxy_->port : endpoint.port);
  return external;
}

void Dialer::open_tunnel(ExternalConnection& external, const policies::Endpoint& endpoint) {
  const Deadline deadline(30s, "hear from the upstream proxy");
  const std::string authority = host_and_port(endpoint.host, std::to_string(endpoint.port));
  http::Head request{.method = "CONNECT", .authority = authority, .target = authority};
  if (const std::string authorization = proxy_authorization(proxy()); !authorization.empty())
    request.set("Proxy-Authorization", authorization);
  external.socket->write(http::request_head(request, {}));
  StrictParser parser = StrictParser::for_reply(true);
  while (!parser.has_head()) {
    const std::string bytes = external.socket->read();
    if (bytes.empty()) throw Error("the upstream proxy closed the connection");
    parser.take_head(external.early.append(bytes));
  }
  const int status = parser.head().status;
  if (status / 100 == 2) return;
  const std::string problem = format("the upstream proxy answered {}", status);
  if (status != 400 && status != 403 && status != 405 && status != 501) throw Error(problem);
  if (refused_tunnels_.size() == kMostRememberedRefusals) refused_tunnels_.clear();
  refused_tunnels_.emplace(endpoint.host, endpoint.port);
  throw TunnelRefused(problem);
}

}  // namespace stockade::gateway
