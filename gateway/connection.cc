#include "gateway/connection.h"

#include "gateway/http/inspection.h"
#include "gateway/tunnel.h"
#include "protocol/gateway.h"

namespace stockade::gateway {
namespace {

TunnelHooks hooks_for(Gateway& gateway, const policies::Endpoint& endpoint,
                      Gateway::Sending& sending) {
  TunnelHooks hooks{.before_task_ends = [&] {
    gateway.link.heed_orders();
    sending.reset();
  }};
  if (gateway.asker.guards_sending())
    hooks.check_sending = [&] { gateway.asker.authorise_sending(endpoint); };
  return hooks;
}

// Whether the task begins with what may be a method of HTTP/1, within `patience`.
bool speaks_plain_http(Socket& task, std::chrono::seconds patience) {
  try {
    const Deadline deadline(patience, "hear from the client");
    const std::string first = task.peek();
    return !first.empty() && first != "PRI " &&
           first.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ ") == std::string::npos;
  } catch (const Error& error) {
    if (error.code() != ETIMEDOUT) throw;
    return false;
  }
}

// A proxy that forwards plain HTTP goes wherever a request names. So each is read, as on an
// inspected host, and none of the task's bytes reach the proxy as they are.
void tunnel(Gateway& gateway, Route& route, Socket& task, Gateway::Sending sending) {
  const policies::Endpoint& endpoint = route.endpoint;
  if (gateway.dialer.forwards_http(endpoint) && speaks_plain_http(task, std::chrono::seconds(1)))
    return inspect(gateway, route, task, std::move(sending));
  gateway.asker.authorise_sending(endpoint);  // A name can carry data too.
  std::unique_ptr<Passage> passage;
  std::string refusal;
  try {
    passage = gateway.dialer.dial(route);  // At once, since some servers speak first.
  } catch (const TunnelRefused& error) {
    refusal = error.what();
  } catch (const Error& error) {
    return gateway.link.report(endpoint.text(), error, route.via);
  }
  if (!passage) {
    if (speaks_plain_http(task, std::chrono::seconds(5)))
      return inspect(gateway, route, task, std::move(sending));
    return gateway.link.report(endpoint.text(), Error(refusal), route.via);
  }
  TunnelHooks hooks = hooks_for(gateway, endpoint, sending);
  // A port of localhost is granted as such, whatever names its server goes by.
  if (endpoint.host != policies::kLocalhost) {
    hooks.check_greeting = [&](std::string_view bytes) {
      const Greeting greeting = Greeting::in(bytes, gateway.tls);
      if (greeting.host.empty()) return greeting.state;
      const policies::Decision decision = gateway.access.for_greeting(endpoint, greeting.host);
      if (!decision.allows()) throw Refusal(decision);
      return greeting.state;
    };
  }
  run_tunnel(task, *passage, hooks);
}

// Only the supervisor can make a socket in the task's namespace.
Fd socket_in_task(Link& link, bool is_v4) {
  static std::map<bool, std::vector<Fd>> spare;
  std::vector<Fd>& sockets = spare[is_v4];
  if (sockets.empty())
    sockets = link.call(protocol::from_gateway::kSockets, {{"is_v4", is_v4}}).fds;
  if (sockets.empty()) throw Error("the task has no such addresses");
  Fd socket = std::move(sockets.back());
  sockets.pop_back();
  return socket;
}

std::unique_ptr<Socket> connect_in_task(Link& link, uint16_t port) {
  for (const Address& address : {kLoopback4, kLoopback6}) {
    try {
      auto socket = std::make_unique<Socket>(socket_in_task(link, address.is_v4()));
      socket->connect({address, port}, std::chrono::seconds(30));
      return socket;
    } catch (const Error& error) {
      if (error.code() != ECONNREFUSED) throw;
    }
  }
  throw Error("nothing listens there");
}

}  // namespace

Route route_to(const Gateway& gateway, const SocketAddress& place) {
  if (const policies::Provider* provider = gateway.wiring.behind(place))
    return {provider->endpoint(), provider};
  const std::string* name = gateway.names.name_at(place.address);
  return {{name ? *name : policies::normal_host(place.address.text()).value(), place.port}};
}

void serve_outbound(Gateway& gateway, Route& route, Fd socket) {
  try {
    Gateway::Sending sending = gateway.begin_sending();
    Socket task(std::move(socket));
    try {
      gateway.asker.authorise(route.endpoint);
      route.is_open = true;
      (gateway.access.is_inspected(route.endpoint) ? inspect : tunnel)(gateway, route, task,
                                                                       std::move(sending));
    } catch (const Refusal& refusal) {
      gateway.link.report(route.endpoint.text(), refusal, route.via);
    }
  } catch (const Error&) {
    return;  // One side broke off, and the other has been reset.
  }
}

void serve_inbound(Gateway& gateway, const Route& route, Fd socket) {
  try {
    const uint16_t port = route.endpoint.port;
    const uint16_t inside = gateway.policy.network.publish.at(port);
    auto caller = std::make_unique<Socket>(std::move(socket));
    Passage passage(gateway.link, gateway.totals, "inbound",
                    {{"port", port}, {"task_port", inside}});
    passage.socket = std::move(caller);
    const std::unique_ptr<Socket> task = connect_in_task(gateway.link, inside);
    Gateway::Sending sending = gateway.begin_sending();
    run_tunnel(*task, passage, hooks_for(gateway, route.endpoint, sending));
  } catch (const Refusal& refusal) {
    gateway.link.report(route.endpoint.text(), refusal, route.via);
  } catch (const Error&) {
    return;  // The caller sees a reset.
  }
}

}  // namespace stockade::gateway
