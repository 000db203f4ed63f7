#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/url.h"
#include "gateway/dns/message.h"
#include "gateway/dns/resolver.h"
#include "gateway/external_connection.h"
#include "gateway/route.h"
#include "gateway/supervisor_client.h"
#include "policies/network/access.h"

namespace stockade::gateway {

// The upstream proxy refused to CONNECT to a port. It may still forward plain HTTP there.
class TunnelRefused : public Error {
 public:
  using Error::Error;
};

// The one place where the gateway connects to anything outside the task.
class Dialer {
 public:
  Dialer(EventLoop& loop, SupervisorClient& supervisor, const policies::Access& access,
         TrafficTotals& totals, std::optional<Url> proxy, std::string no_proxy);

  // Connects to the route's server, through a CONNECT tunnel if there is an upstream proxy. The
  // name is resolved once, and only the addresses that the policy permits are recorded and dialled,
  // so a second answer from DNS cannot redirect the connection. Throws a Refusal if none is
  // permitted.
  std::unique_ptr<ExternalConnection> dial(Route& route);
  // Makes the same checks, but connects to the upstream proxy itself, which will forward requests.
  std::unique_ptr<ExternalConnection> dial_proxy(Route& route);
  // Whether plain HTTP for `endpoint` needs dial_proxy(): it does for port 80 of a name, and after
  // a TunnelRefused.
  bool forwards_http(const policies::Endpoint& endpoint) const;
  // For a task that began with no host beyond the loopback, and so with no proxy.
  void use_proxy(const Url& proxy, const std::string& no_proxy) {
    if (proxy_) return;
    proxy_ = proxy;
    no_proxy_ = no_proxy;
  }
  const Url& proxy() const { return proxy_.value(); }

  // Counts and records a DNS question, and puts it to the host's name servers. `host` is the
  // granted name or address that `name` is about.
  dns::Answer look_up(const std::string& host, const std::string& name, uint16_t type);

 private:
  bool goes_by_proxy(const policies::Endpoint& endpoint) const;
  std::vector<Address> addresses_of(const std::string& host, bool is_optional);
  std::vector<Address> permitted(const policies::Endpoint& endpoint,
                                 std::vector<Address> addresses) const;
  void count_name(const std::string& name);
  std::unique_ptr<ExternalConnection> connect(Route& route);
  void open_tunnel(ExternalConnection& external, const policies::Endpoint& endpoint);

  SupervisorClient& supervisor_;
  const policies::Access& access_;
  TrafficTotals& totals_;
  Resolver resolver_;
  std::optional<Url> proxy_;
  std::string no_proxy_;
  std::set<std::pair<std::string, uint16_t>> refused_tunnels_;
};

// Whether an entry of a NO_PROXY list covers `endpoint`.
bool is_exempt(const policies::Endpoint& endpoint, std::string_view no_proxy);

}  // namespace stockade::gateway
