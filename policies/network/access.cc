#include "policies/network/access.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "policies/network/git_request.h"

namespace stockade::policies {
namespace {

using Verdict = Decision::Verdict;

constexpr const char* kSetupSource = "setup.allow";
constexpr const char* kOperator = "the operator";

// A company's own network, which a loopback or link-local address is not.
bool is_private(const Address& address) {
  return std::ranges::any_of(
             std::array{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/11",
                        "fd00::/8"},
             [&](const char* range) { return Range::parse(range).value().contains(address); }) &&
         !Range::parse("fd00:ec2::/32").value().contains(address);
}

bool is_own_loopback(const Target& target) {
  return target.name == kLocalhost ||
         (target.name.empty() && target.range.bits == 128 && is_loopback(target.range.first));
}

template <typename Entry>
Decision by(Verdict verdict, const Entry& entry) {
  const Target& target = entry.target;
  return {verdict,
          format("{} {} {}", entry.source, verdict == Verdict::kAllow ? "grants" : "denies",
                 target.has_every_port() ? target.host_text() : target.text()),
          entry.cure};
}

// RFC 6335 gives the name of a service 15 characters.
bool is_service_label(std::string_view label) {
  constexpr size_t kLongest = 1 + 15;
  return label.size() > 1 && label.size() <= kLongest && label.starts_with('_');
}

std::string describe(const Rule& rule) {
  return format("{} {}", rule.methods ? join(*rule.methods, ",") : "any method on",
                rule.paths ? join(*rule.paths, " ") : "/**");
}

}  // namespace

Decision another_host(std::string_view name) {
  return {Verdict::kDeny, format("the client asked for another host, \"{}\"", name.substr(0, 255)),
          "connect to that host by its own name"};
}

Decision for_model_calls_only(const Provider& provider) {
  return {Verdict::kDeny, format("the provider {} is for model calls only", provider.name),
          "for the rest of its API, leave the provider out and use a credential or --allow"};
}

Access::Access(const Policy& policy, const NetworkConfig& network_config)
    : policy_(policy.network),
      network_config_(network_config),
      is_setting_up_(!policy.setup.command.empty()),
      use_of_registries_(policy.network.registries) {
  for (const Target& target : policy_.allow) grants_.push_back({target, "network.allow"});
  for (const std::string& registry : network_config.registries)
    registries_.push_back(Target::parse(registry));
  for (const Credential& credential : network_config.credentials) {
    if (credential.is_for_registry()) continue;
    for (const std::string& host : credential.hosts) {
      for (const Target& target : Target::parse_grant(host))
        grants_.push_back({target, "the credential " + credential.name});
    }
  }
  for (const Provider& provider : network_config.providers) {
    const Url& url = provider.base_url;
    grants_.push_back({Target::parse(host_and_port(url.host, std::to_string(url.port))),
                       "the provider " + provider.name});
  }
  for (const Target& target : policy.setup.allow) {
    if (!policy.setup.command.empty()) grants_.push_back({target, kSetupSource});
  }
  for (const Target& target : policy_.deny) denials_.push_back({target, "network.deny"});
}

Decision Access::ungranted(const std::string& target, const std::string& problem) const {
  const std::string cure = (is_setting_up_ ? "--setup-allow " : "--allow ") + shell_quoted(target);
  if (policy_.unknown == Unknown::kAsk) return {Verdict::kAsk, "network.unknown is \"ask\"", cure};
  return {Verdict::kDeny, problem, cure};
}

bool Access::is_registry(const Endpoint& endpoint) const {
  return std::ranges::any_of(registries_, [&](const Target& one) { return one.covers(endpoint); });
}

bool Access::is_only_registry(const Endpoint& endpoint) const {
  return is_registry(endpoint) && std::ranges::none_of(grants_, [&](const Entry& grant) {
           return grant.target.covers(endpoint);
         });
}

std::string Access::registries_text() const {
  constexpr size_t kLongest = 900;
  std::set<std::string> hosts;
  for (const Target& one : registries_)
    hosts.insert(
        Endpoint{one.name.empty() ? one.range.first.text() : one.name, one.first_port}.text());
  return "downloads from " + join(hosts, ", ").substr(0, kLongest);
}

Decision Access::for_registry(const std::string& target) const {
  if (use_of_registries_ == Registries::kAllow)
    return {Verdict::kAllow, "network.registries grants " + target};
  if (use_of_registries_ == Registries::kAsk)
    return {Verdict::kAsk, "network.registries is \"ask\"", "--registries"};
  return {Verdict::kDeny, "the operator denies the package registries", "--registries"};
}

std::vector<Target> Access::reachable() const {
  std::vector<Target> targets = registries_;
  for (const Entry& grant : grants_) targets.push_back(grant.target);
  return targets;
}

Decision Access::for_name(const std::string& name) const {
  for (const Entry& denial : denials_) {
    if (denial.target.has_every_port() && denial.target.has_host(name))
      return by(Verdict::kDeny, denial);
  }
  for (const Entry& grant : grants_) {
    if (grant.target.has_host(name)) return by(Verdict::kAllow, grant);
  }
  if (std::ranges::any_of(registries_, [&](const Target& one) { return one.has_host(name); }))
    return for_registry(name);
  return ungranted(name, "it is not granted");
}

std::string Access::host_of_lookup(const std::string& name) const {
  const auto has_it = [&](const Entry& entry) { return entry.target.has_host(name); };
  const auto denies_it = [&](const Entry& entry) {
    return has_it(entry) && entry.target.has_every_port();
  };
  const std::vector<std::string_view> labels = split(name, '.');
  if (labels.size() < 2 || !is_service_label(labels[0])) return name;
  const bool has_protocol =
      labels.size() > 2 && is_among(labels[1], "_tcp _udp _tls _sctp _https _dns");
  std::string host = join(std::span(labels).subspan(has_protocol ? 2 : 1), ".");
  // A wildcard must not keep the services of a revoked host within reach.
  if (std::ranges::any_of(denials_, [&](const Entry& denial) {
        return denial.target.has_every_port() && denial.target.has_host(host);
      }))
    return host;
  const bool is_named =
      std::ranges::any_of(grants_, has_it) || std::ranges::any_of(denials_, denies_it);
  return is_named ? name : host;
}

bool Access::may_look_up(const std::string& host) const {
  // If any port is open, then so is the first port of a grant, or the port just after a denial.
  std::set<uint16_t> ports;
  for (const Entry& grant : grants_) ports.insert(grant.target.first_port);
  for (const Entry& denial : denials_) ports.insert(denial.target.last_port + 1);
  ports.erase(0);
  return host != kLocalhost && std::ranges::any_of(ports, [&](uint16_t port) {
           return for_connection({host, port}).allows();
         });
}

const Access::Entry* Access::denial_of(const Endpoint& endpoint) const {
  const auto found = std::ranges::find_if(
      denials_, [&](const Entry& denial) { return denial.target.covers(endpoint); });
  return found == denials_.end() ? nullptr : &*found;
}

Decision Access::for_connection(const Endpoint& endpoint) const {
  if (const Entry* denial = denial_of(endpoint)) return by(Verdict::kDeny, *denial);
  const std::optional<Address> address = endpoint.address();
  for (const Entry& grant : grants_) {
    if (!grant.target.covers(endpoint)) continue;
    if (address && !is_public(*address) && is_public(grant.target.range)) continue;
    return by(Verdict::kAllow, grant);
  }
  if (is_registry(endpoint)) return for_registry(endpoint.text());
  const bool has_other_port = !address && for_name(endpoint.host).allows();
  return ungranted(endpoint.text(), has_other_port ? format("port {} is not granted", endpoint.port)
                                                   : "it is not granted");
}

Decision Access::for_address(const Endpoint& endpoint, const Address& address) const {
  const auto holds = [&](const Entry& entry) {
    return entry.target.has_port(endpoint.port) && entry.target.has_address(address);
  };
  if (const auto denial = std::ranges::find_if(denials_, holds); denial != denials_.end())
    return by(Verdict::kDeny, *denial);
  if (is_loopback(address) && policy_.publish.contains(endpoint.port))
    return {Verdict::kDeny, "it is a port that the task itself publishes",
            "connect to the server's own port"};
  if (mapping_of(endpoint.host) == address)
    return {Verdict::kAllow, "network.hosts maps it to " + address.text()};
  if (is_public(address)) return {Verdict::kAllow, "its address is public"};
  for (const Entry& grant : grants_) {
    // A range as wide as the internet is not meant for the private ones within it.
    if (holds(grant) && (grant.target.name == kLocalhost || !is_public(grant.target.range)))
      return by(Verdict::kAllow, grant);
  }
  const bool is_as_written =
      endpoint.host == kLocalhost ? is_loopback(address) : endpoint.address() == address;
  if (is_registry(endpoint) && (is_private(address) || (is_as_written && is_loopback(address))))
    return {Verdict::kAllow, "your own settings name it as a package registry"};
  return {Verdict::kDeny, format("it resolves to {}, which is not public", address.text()),
          format("--host {}={}", endpoint.host, address.text())};
}

bool Access::has_rules(const Endpoint& endpoint) const {
  return is_only_registry(endpoint) || limits_pushes(endpoint) ||
         std::ranges::any_of(policy_.rules,
                             [&](const Rule& rule) { return rule.host.covers(endpoint); });
}

bool Access::limits_pushes(const Endpoint& endpoint) const {
  return std::ranges::any_of(policy_.rules, [&](const Rule& rule) {
    const auto shares = [&](const Credential& credential) {
      return !credential.is_for_registry() && credential.is_bound_to(endpoint) &&
             std::ranges::any_of(credential.hosts, [&](const std::string& host) {
               return Target::parse(host).overlaps(rule.host);
             });
    };
    return rule.push &&
           (rule.host.covers(endpoint) || std::ranges::any_of(network_config_.credentials, shares));
  });
}

Decision Access::for_push(const Endpoint& endpoint, const std::string& target,
                          const std::string& ref) const {
  const RequestPath path(target);
  std::set<std::string> listed;
  Decision decision;
  for (const Rule& rule : policy_.rules) {
    if (!rule.push || !rule.host.covers(endpoint) || !rule.matches("POST", path)) continue;
    listed.insert(rule.push->begin(), rule.push->end());
    if (decision.asks() || !rule.lists_ref(ref)) continue;
    decision = {rule.ask ? Verdict::kAsk : Verdict::kAllow, "network.rules lists " + ref,
                rule.ask ? "take ask off the rule" : ""};
  }
  if (!decision.denies()) return decision;
  return {Verdict::kDeny,
          listed.empty() ? "no rule lets git push to this repository"
                         : format("git may push only to the branches {}", join(listed, ", ")),
          format("--push {}:BRANCHES", endpoint.host)};
}

// A push passes here, and its refs are judged once they have been read.
Decision Access::for_forge_request(const Endpoint& endpoint, const std::string& method,
                                   const std::string& target) const {
  if (git_request_of(endpoint.host, method, target) != GitRequest::kOther)
    return {Verdict::kAllow, "a rule with push lets reads and git's own requests pass"};
  return {Verdict::kDeny, "a rule with push lets only reads and git's own requests pass",
          "add its method and path to network.rules"};
}

Decision Access::for_request(const Endpoint& endpoint, const std::string& method,
                             const std::string& target) const {
  if (!has_rules(endpoint)) return {Verdict::kAllow, "the host has no rules"};
  const RequestPath path(target);
  Decision decision{Verdict::kDeny, "no rule of the host lists it",
                    "add its method and path to network.rules"};
  if (is_only_registry(endpoint)) {
    if (!is_among(method, "GET HEAD"))
      return {Verdict::kDeny, "a package registry is only for downloads",
              "--allow " + shell_quoted(endpoint.text())};
    if (std::ranges::none_of(policy_.rules,
                             [&](const Rule& rule) { return rule.host.covers(endpoint); }))
      return {Verdict::kAllow, "it is a download from a package registry"};
  }
  if (limits_pushes(endpoint)) {
    decision = for_forge_request(endpoint, method, target);
    if (may_be_push(method, target)) return decision;
  }
  for (const Rule& rule : policy_.rules) {
    if (rule.push || !rule.host.covers(endpoint)) continue;
    // An ambiguous path could be one that a rule says to ask about, so no rule may allow it.
    if (rule.paths && path.is_ambiguous())
      return {Verdict::kDeny, "servers differ on what its path means",
              "send it without . or .. in the path"};
    if (decision.asks() || !rule.matches(method, path)) continue;
    decision = {rule.ask ? Verdict::kAsk : Verdict::kAllow,
                format("network.rules {} {}", rule.ask ? "asks about" : "lists", describe(rule)),
                rule.ask ? "take ask off the rule" : ""};
  }
  return decision;
}

bool Access::ignores(const Endpoint& endpoint, const std::optional<std::string>& target) const {
  return std::ranges::any_of(policy_.ignore, [&](const std::string& text) {
    const Url url = Url::parse(text);
    return Endpoint{url.host, url.port} == endpoint && url.target == target.value_or(url.target);
  });
}

Decision Access::for_server_name(const Endpoint& endpoint, const std::string& name) const {
  const std::optional<std::string> host = normal_host(name);
  if (host == endpoint.host) return {Verdict::kAllow};
  // Granting an address grants every site on it, except a name that is denied or inspected.
  if (host && endpoint.address() && !denial_of({*host, endpoint.port}) &&
      !is_inspected({*host, endpoint.port}))
    return {Verdict::kAllow};
  return another_host(name);
}

Decision Access::for_private_data(const Endpoint& endpoint) const {
  bool is_cleared = false;
  for (const Provider& provider : network_config_.providers) {
    if (provider.endpoint() != endpoint) continue;
    is_cleared = provider.data_classes.contains("private");
    if (!is_cleared) break;
  }
  if (is_cleared) return {Verdict::kAllow, "the provider is cleared for private data"};
  const std::string problem = "the task has opened a private file";
  if (const auto answer = private_data_may_go_.find(endpoint.text());
      answer != private_data_may_go_.end())
    return {answer->second ? Verdict::kAllow : Verdict::kDeny,
            problem + ", and the operator has answered"};
  if (policy_.unknown == Unknown::kAsk) return {Verdict::kAsk, problem, "grant it when asked"};
  return {Verdict::kDeny, problem, "--ask, and grant it then"};
}

void Access::settle_private_data(const std::string& target, bool may_go) {
  private_data_may_go_[target] = may_go;
}

bool Access::is_inspected(const Endpoint& endpoint) const {
  return policy_.inspect || has_rules(endpoint) ||
         std::ranges::any_of(network_config_.credentials,
                             [&](const Credential& c) { return c.is_bound_to(endpoint); }) ||
         std::ranges::count(network_config_.providers, endpoint, &Provider::endpoint) > 0;
}

std::optional<Address> Access::mapping_of(const std::string& host) const {
  const auto found = policy_.hosts.find(host);
  return found == policy_.hosts.end() ? std::nullopt : std::optional(found->second);
}

void Access::grant(const std::string& target) {
  for (const Target& granted : Target::parse_grant(target)) grants_.push_back({granted, kOperator});
}

void Access::refuse(const std::string& target) {
  for (const Target& refused : Target::parse_grant(target))
    denials_.push_back({refused, kOperator});
}

void Access::settle_registries(bool granted) {
  use_of_registries_ = granted ? Registries::kAllow : Registries::kDeny;
}

bool Access::may_widen(const std::string& target) const {
  return std::ranges::none_of(denials_, [&](const Entry& denial) {
    return denial.source != kOperator && denial.target.includes(Target::parse(target));
  });
}

void Access::widen(const std::string& target) {
  const Target granted = Target::parse(target);
  std::erase_if(denials_, [&](const Entry& denial) {
    return denial.source == kOperator && granted.includes(denial.target);
  });
  grant(target);
}

void Access::deny(const std::string& target) {
  denials_.push_back({Target::parse(target), "network.deny"});
}

bool Access::revoke(const std::string& target) {
  const Target revoked = Target::parse(target);
  denials_.push_back({revoked, "a revocation"});
  return std::ranges::any_of(reachable(), [&](const Target& one) { return one.overlaps(revoked); });
}

void Access::inherit_revocation(const std::string& target) {
  const Target revoked = Target::parse(target);
  const std::string spelled = revoked.has_every_port() ? revoked.host_text() : revoked.text();
  denials_.push_back(
      {revoked, "a revocation in an earlier run", "--regrant " + shell_quoted(spelled)});
}

void Access::end_setup() {
  is_setting_up_ = false;
  std::erase_if(grants_, [](const Entry& grant) { return grant.source == kSetupSource; });
}

std::vector<std::string> Access::network_warnings(const Policy& policy) const {
  std::vector<std::string> network_warnings;
  for (const Rule& rule : policy_.rules) {
    const auto is_narrowed = [&](const Entry& grant) { return grant.target.overlaps(rule.host); };
    if (policy_.unknown != Unknown::kAsk && std::ranges::none_of(grants_, is_narrowed))
      network_warnings.push_back(
          format("network.rules: {} has a rule, but is not granted", rule.host.host_text()));
  }
  if ((policy.limits.tokens || policy.limits.cost) && network_config_.providers.empty())
    network_warnings.emplace_back(
        "limits on tokens and cost count only calls to a --provider, and the task has no provider");
  if (!policy.setup.allow.empty() && policy.setup.command.empty())
    network_warnings.emplace_back("setup.allow grants nothing without setup.command");
  return network_warnings;
}

std::vector<SocketAddress> Access::loopback_listeners() const {
  std::set<SocketAddress> loopback_listeners;
  for (const Provider& provider : network_config_.providers)
    loopback_listeners.insert(provider.listener_inside());
  for (const Target& target : reachable()) {
    if (!is_own_loopback(target)) continue;
    for (uint32_t port = target.first_port; port <= target.last_port; ++port) {
      for (const Address& address : {kLoopback4, kLoopback6, target.range.first}) {
        if (target.has_address(address))
          loopback_listeners.insert({address, static_cast<uint16_t>(port)});
      }
    }
  }
  if (loopback_listeners.size() > 2 * kMaxLoopbackPorts + 2)
    throw Error(format("more than {} ports of localhost are granted", kMaxLoopbackPorts),
                "grant fewer");
  return {loopback_listeners.begin(), loopback_listeners.end()};
}

bool Access::reaches_beyond_loopback(bool by_ipv6) const {
  if (!by_ipv6 && policy_.unknown == Unknown::kAsk) return true;
  return std::ranges::any_of(reachable(), [&](const Target& target) {
    return !is_own_loopback(target) &&
           (!by_ipv6 || (target.name.empty() && !target.range.first.is_v4()));
  });
}

bool Access::changes_trust() const {
  return policy_.inspect || !policy_.rules.empty() || !policy_.ignore.empty() ||
         !registries_.empty() || !network_config_.credentials.empty() ||
         !network_config_.added_roots.empty() ||
         std::ranges::any_of(network_config_.providers,
                             [](const Provider& p) { return p.base_url.is_secure; });
}

}  // namespace stockade::policies
