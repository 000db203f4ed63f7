#pragma once

#include <memory>
#include <set>

#include "base/error.h"
#include "gateway/dns/message.h"
#include "gateway/dns/resolver.h"
#include "gateway/io/stream.h"
#include "gateway/supervisor_client.h"
#include "policies/network/access.h"

namespace stockade::gateway {

inline constexpr size_t kMostConnections = 2048;

// What all of a task's connections to the outside share.
struct Totals {
  std::optional<uint64_t> upload_limit;
  uint64_t sent = 0;
  size_t open = 0;
};

// One connection with the outside, from its record to the record of its end.
class Passage : public Traffic {
 public:
  Passage(Link& link, Totals& totals, std::string_view event, Object fields);
  Passage(const Passage&) = delete;
  Passage& operator=(const Passage&) = delete;
  ~Passage() override;

  size_t room_for(size_t wanted) override;
  void count(size_t sent, size_t received) override;

  int64_t number() const { return number_; }

  std::unique_ptr<Socket> socket;
  std::string address;  // The one that answered.
  std::string early;    // What a proxy passed on from the server, along with its own reply.

 private:
  Link& link_;
  Totals& totals_;
  int64_t number_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
};

// Where one of the task's connections is going.
struct Route {
  policies::Endpoint endpoint;
  const policies::Provider* door = nullptr;  // If it came to a provider's door.
  std::string via;                           // Where the task connected to.
  std::set<Address> dialled;
  bool is_open = false;
};

// The upstream proxy would not CONNECT to a port. It may still forward plain HTTP there.
class TunnelRefused : public Error {
 public:
  using Error::Error;
};

// The one place where the gateway connects to anything outside the task.
class Dialer {
 public:
  Dialer(EventLoop& loop, Link& link, const policies::Access& access, Totals& totals,
         std::optional<Url> proxy, std::string no_proxy);

  // Resolves once, checks each address, records those that pass, and dials only those.
  std::unique_ptr<Passage> dial(Route& route);
  // Makes the same checks, and connects to the upstream proxy, for requests that it is to forward.
  std::unique_ptr<Passage> dial_proxy(Route& route);
  // Whether plain HTTP for `endpoint` goes that way: to port 80 of a name, or after a
  // TunnelRefused.
  bool forwards_http(const policies::Endpoint& endpoint) const;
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
  std::unique_ptr<Passage> connect(Route& route);
  void open_tunnel(Passage& passage, const policies::Endpoint& endpoint);

  Link& link_;
  const policies::Access& access_;
  Totals& totals_;
  Resolver resolver_;
  std::optional<Url> proxy_;
  std::string no_proxy_;
  std::set<std::pair<std::string, uint16_t>> refused_tunnels_;
};

// Whether an entry of a NO_PROXY list covers it.
bool is_exempt(const policies::Endpoint& endpoint, std::string_view no_proxy);

}  // namespace stockade::gateway
