// Narrows the network to the hosts that were reached.

#include <algorithm>

#include "engine/audit/learn/draft.h"
#include "policies/network/connections.h"

namespace stockade::engine {
namespace {

using Kind = Finding::Kind;

policies::Endpoint endpoint_of(const Finding& finding) {
  return {finding.details["host"].text(), finding.details["port"].as<uint16_t>()};
}

policies::Target only(const policies::Endpoint& endpoint) {
  policies::Target target = policies::Target::parse(endpoint.host);
  target.first_port = target.last_port = endpoint.port;
  return target;
}

// Keeps the providers and credentials that were used. Returns the hosts that those grant by
// themselves.
std::set<policies::Target> narrow_secrets(PolicyDraft& draft) {
  policies::Policy& policy = draft.policy;
  policy.credentials = policy.providers = policy.providers_if_present = {};
  std::set<policies::Target> granted;
  for (const Trail& trail : draft.trails) {
    for (const Trail::Run& run : trail.runs()) {
      const policies::NetworkConfig network_config =
          policies::NetworkConfig::from(run.network_config);
      for (const Finding& request : trail.findings()) {
        if (request.kind != Kind::kRequest) continue;
        for (const policies::Provider& provider : network_config.providers) {
          if (provider.endpoint() != endpoint_of(request)) continue;
          policy.providers.insert(provider.name);
          granted.insert(only(provider.endpoint()));
        }
        for (const policies::Credential& credential : network_config.credentials) {
          if (std::ranges::count(request.details["secrets"].texts(), credential.name) == 0 ||
              !policy.credentials.insert(credential.name).second)
            continue;
          for (const std::string& host : credential.hosts) {
            for (const policies::Target& target : policies::Target::parse_grant(host))
              granted.insert(target);
          }
        }
      }
    }
  }
  return granted;
}

// A host that was looked up, and never reached, keeps one port of the grant that it had.
void keep_looked_up(const PolicyDraft& draft, const std::set<policies::Target>& before,
                    std::set<policies::Target>& allow) {
  for (const Trail& trail : draft.trails) {
    for (const Trail::Run& run : trail.runs()) {
      for (const std::string& host : run.hosts_looked_up) {
        const auto has_it = [&](const policies::Target& target) { return target.has_host(host); };
        const auto grant = std::ranges::find_if(before, has_it);
        if (grant != before.end() && std::ranges::none_of(allow, has_it))
          allow.insert(only({host, grant->first_port}));
      }
    }
  }
}

}  // namespace

void narrow_network(PolicyDraft& draft) {
  const std::set<policies::Target> granted = narrow_secrets(draft);
  policies::NetworkPolicy& network = draft.policy.network;
  const std::set<policies::Target> allowed = std::exchange(network.allow, {});
  const std::set<policies::Target> allowed_in_setup = std::exchange(draft.policy.setup.allow, {});
  std::set<std::string> hosts;
  std::set<uint16_t> published;
  for (const Finding* host : draft.findings(Kind::kHost)) {
    if (host->details.find("peer")) continue;
    const policies::Endpoint endpoint = endpoint_of(*host);
    if (host->details["inbound"].flag()) {
      published.insert(endpoint.port);
      continue;
    }
    // Another run may have denied the host that this run needed.
    std::erase_if(network.deny,
                  [&](const policies::Target& target) { return target.covers(endpoint); });
    hosts.insert(endpoint.host);
    std::set<policies::Target>& allow =
        host->details["setup_only"].flag() ? draft.policy.setup.allow : network.allow;
    if (std::ranges::none_of(
            granted, [&](const policies::Target& target) { return target.covers(endpoint); }))
      allow.insert(only(endpoint));
    if (network.hosts.contains(endpoint.host) || endpoint.host == policies::kLocalhost ||
        host->details["by_proxy"].flag())
      continue;
    for (const std::string& address : host->details["addresses"].texts()) {
      if (!is_public(Address::parse(address).value())) allow.insert(only({address, endpoint.port}));
    }
  }
  keep_looked_up(draft, allowed, network.allow);
  keep_looked_up(draft, allowed_in_setup, draft.policy.setup.allow);
  std::erase_if(draft.policy.setup.allow,
                [&](const policies::Target& target) { return network.allow.contains(target); });
  std::erase_if(network.publish,
                [&](const auto& ports) { return !published.contains(ports.first); });
  std::erase_if(network.hosts, [&](const auto& mapping) { return !hosts.contains(mapping.first); });
  std::erase_if(network.rules, [&](const policies::Rule& rule) {
    const auto is_ruled = [&](const std::string& host) { return rule.host.has_host(host); };
    return std::ranges::none_of(hosts, is_ruled) &&
           std::ranges::none_of(
               granted, [&](const policies::Target& target) { return target.overlaps(rule.host); });
  });
  // After a private file is read, only the operator's answer lets anything out, so asking must
  // stay.
  if (draft.findings(Kind::kPrivate).empty()) network.unknown = policies::Unknown::kDeny;
  draft.reasons["network.allow"] = "The hosts that were reached, on the ports that were used.";
  draft.reasons["setup.allow"] = "Those that only the set-up reached.";
  draft.reasons["providers"] = "Those that were called.";
  draft.reasons["credentials"] = "Those that were sent.";
}

}  // namespace stockade::engine
