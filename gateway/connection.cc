#include "gateway/connection.h"

#include <chrono>
#include <map>
#include <memory>

#include "base/error.h"
#include "gateway/http/inspection.h"
#include "gateway/io/fiber.h"
#include "gateway/refusal.h"
#include "gateway/tunnel.h"
#include "protocol/gateway.h"

namespace stockade::gateway {
namespace {

TunnelHooks hooks_for(Gateway& gateway, const policies::Endpoint& endpoint,
                      Gateway::SendingToken& sending) {
  TunnelHooks hooks{.before_task_ends = [&] {
    gateway.supervisor.yield_to_commands();
    sending.reset();
  }};
  if (gateway.authoriser.guards_sending())
    hooks.check_sending = [&] { gateway.authoriser.authorise_sending(endpoint); };
  return hooks;
}

// Whether the task's first bytes arrive within `timeout`, and could begin an HTTP/1 method.
bool speaks_plain_http(Socket& task, std::chrono::seconds timeout) {
  try {
    const Deadline deadline(timeout, "hear from the client");
    const std::string first = task.peek();
    return !first.empty() && first != "PRI " &&
           first.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ ") == std::string::npos;
  } catch (const Error& error) {
    if (error.code() != ETIMEDOUT) throw;
    return false;
  }
}

// Carries a connection that is not inspected. Plain HTTP for an upstream proxy is inspected all the
// same, because the proxy would go to whatever host a request named.
void tunnel(Gateway& gateway, Route& route, Socket& task, Gateway::SendingToken sending) {
  const policies::Endpoint& endpoint = route.endpoint;
  if (gateway.dialer.forwards_http(endpoint) && speaks_plain_http(task, std::chrono::seconds(1)))
    return inspect(gateway, route, task, std::move(sending));
  gateway.authoriser.authorise_sending(endpoint);  // Resolving a name can leak data too.
  std::unique_ptr<ExternalConnection> external;
  std::string refusal;
  try {
    // Dial before the task has sent anything, because some servers speak first.
    external = gateway.dialer.dial(route);
  } catch (const TunnelRefused& error) {
    refusal = error.what();
  } catch (const Error& error) {
    return gateway.supervisor.report(endpoint.text(), error, route.via);
  }
  if (!external) {
    if (speaks_plain_http(task, std::chrono::seconds(5)))
      return inspect(gateway, route, task, std::move(sending));
    return gateway.supervisor.report(endpoint.text(), Error(refusal), route.via);
  }
  TunnelHooks hooks = hooks_for(gateway, endpoint, sending);
  // A port of localhost is granted whatever names its server goes by, so no name is checked.
  if (endpoint.host != policies::kLocalhost) {
    hooks.check_host = [&](std::string_view bytes) {
      const SniffedHost sniffed = SniffedHost::in(bytes, gateway.tls);
      if (sniffed.host.empty()) return sniffed.state;
      const policies::Decision decision = gateway.access.for_server_name(endpoint, sniffed.host);
      if (!decision.allows()) throw Refusal(decision);
      return sniffed.state;
    };
  }
  run_tunnel(task, *external, hooks);
}

// Only the supervisor can make a socket in the task's namespace.
Fd socket_in_task(SupervisorClient& supervisor, bool is_v4) {
  static std::map<bool, std::vector<Fd>> spare;
  std::vector<Fd>& sockets = spare[is_v4];
  if (sockets.empty())
    sockets = supervisor.call(protocol::from_gateway::MakeSockets{is_v4}).sockets.take();
  if (sockets.empty()) throw Error("the task has no such addresses");
  Fd socket = std::move(sockets.back());
  sockets.pop_back();
  return socket;
}

std::unique_ptr<Socket> connect_in_task(SupervisorClient& supervisor, uint16_t port) {
  for (const Address& address : {kLoopback4, kLoopback6}) {
    try {
      auto socket = std::make_unique<Socket>(socket_in_task(supervisor, address.is_v4()));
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
  if (const policies::Provider* provider = gateway.network_config.behind(place))
    return {provider->endpoint(), provider};
  const std::string* name = gateway.addresses.name_at(place.address);
  return {{name ? *name : policies::normal_host(place.address.text()).value(), place.port}};
}

void serve_outbound(Gateway& gateway, Route& route, Fd socket) {
  try {
    Gateway::SendingToken sending = gateway.begin_sending();
    Socket task(std::move(socket));
    try {
      // The question waits for a request, which may be one to ignore.
      const bool asks_later = gateway.access.ignores(route.endpoint) &&
                              gateway.access.for_connection(route.endpoint).asks();
      if (!asks_later) gateway.authoriser.authorise(route.endpoint);
      route.is_open = true;
      if (asks_later || gateway.access.is_inspected(route.endpoint)) {
        inspect(gateway, route, task, std::move(sending));
      } else {
        tunnel(gateway, route, task, std::move(sending));
      }
    } catch (const Refusal& refusal) {
      gateway.supervisor.report(route.endpoint.text(), refusal, route.via);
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
    ExternalConnection external(gateway.supervisor, gateway.totals, "inbound",
                                {{"port", port}, {"task_port", inside}});
    external.socket = std::move(caller);
    const std::unique_ptr<Socket> task = connect_in_task(gateway.supervisor, inside);
    Gateway::SendingToken sending = gateway.begin_sending();
    run_tunnel(*task, external, hooks_for(gateway, route.endpoint, sending));
  } catch (const Refusal& refusal) {
    gateway.supervisor.report(route.endpoint.text(), refusal, route.via);
  } catch (const Error&) {
    return;  // The caller sees a reset.
  }
}

}  // namespace stockade::gateway
