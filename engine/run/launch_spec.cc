#include "engine/run/launch_spec.h"

#include <algorithm>

#include "base/inside.h"
#include "base/text.h"
#include "policies/document.h"
#include "policies/network/access.h"
#include "protocol/gateway.h"

namespace stockade::engine {
namespace {

protocol::Egress egress_for(const policies::Policy& policy,
                            const policies::NetworkConfig& network_config) {
  const policies::Access access(policy, network_config);
  protocol::Egress egress{.policy = protocol::encode_gateway_policy(policy),
                          .placeholders = network_config.variables(),
                          .network_warnings = access.network_warnings(policy),
                          .ask_time = policy.network.ask_time,
                          .has_providers = !network_config.providers.empty()};
  for (const auto& [port, inner] : policy.network.publish) egress.published.push_back(port);
  if (!policy.has_network()) return egress;
  egress.network_config = network_config.to_value();
  egress.loopback_listeners = access.loopback_listeners();
  if (std::ranges::count(egress.loopback_listeners, inside::kNameServer) == 0)
    egress.loopback_listeners.push_back(inside::kNameServer);  // For DNS over TCP.
  if (access.reaches_beyond_loopback(false))
    egress.transparent_listeners.push_back(inside::kInterceptListener4);
  if (access.reaches_beyond_loopback(true))
    egress.transparent_listeners.push_back(inside::kInterceptListener6);
  egress.changes_trust = access.changes_trust();
  return egress;
}

// A check has its own hosts, and of the task's network only what narrows or routes it.
protocol::Egress egress_of_check(const policies::Policy& task,
                                 policies::NetworkConfig network_config,
                                 const std::vector<std::string>& hosts) {
  policies::Policy check{.limits = task.limits,
                         .files = {.private_paths = task.files.private_paths},
                         .network = {.deny = task.network.deny, .hosts = task.network.hosts}};
  for (const std::string& host : hosts) {
    for (const policies::Target& target : policies::Target::parse_grant(host))
      check.network.allow.insert(target);
  }
  network_config.credentials.clear();
  network_config.providers.clear();
  network_config.registries.clear();
  return egress_for(check, network_config);
}

// Returns the hosts of each check that has any.
std::vector<std::vector<std::string>> hosts_of_checks(const std::optional<HarnessRun>& harness) {
  std::vector<std::vector<std::string>> lists;
  if (!harness) return lists;
  for (const Value& check : harness->acceptance["checks"].items()) {
    if (!check["allow"].items().empty()) lists.push_back(check["allow"].texts());
  }
  return lists;
}

}  // namespace

policies::Policy with_hosts_of_checks(policies::Policy policy,
                                      const std::optional<HarnessRun>& harness) {
  for (const std::vector<std::string>& hosts : hosts_of_checks(harness)) {
    for (const std::string& host : hosts)
      policy.network.allow.insert(policies::Target::parse_grant(host).at(0));
  }
  return policy;
}

protocol::LaunchSpec launch_spec_for(const policies::Policy& policy,
                                     const policies::NetworkConfig& network_config,
                                     const std::optional<HarnessRun>& harness) {
  protocol::LaunchSpec spec{policy.confinement,
                            policy.limits,
                            policy.files,
                            policy.process,
                            policy.audit,
                            policy.setup.command,
                            egress_for(policy, network_config)};
  for (const std::vector<std::string>& hosts : hosts_of_checks(harness))
    spec.egress_of_checks[join(hosts, " ")] = egress_of_check(policy, network_config, hosts);
  return spec;
}

}  // namespace stockade::engine
