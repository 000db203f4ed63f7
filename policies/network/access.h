#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policies/network/connections.h"
#include "policies/policy.h"

namespace stockade::policies {

// The rule of a denial that network.ignore has asked for.
inline constexpr const char* kIgnoredRequest = "network.ignore lists it";

// An answer from Access.
struct Decision {
  enum class Verdict : uint8_t { kAllow, kAsk, kDeny };

  Verdict verdict = Verdict::kDeny;
  std::string rule;  // The rule or the reason that decided it.
  std::string cure;  // What would allow it, such as a flag. May be empty.

  bool allows() const { return verdict == Verdict::kAllow; }
  bool asks() const { return verdict == Verdict::kAsk; }
  bool denies() const { return verdict == Verdict::kDeny; }
};

// Returns the denial for a client that connected to one host and then named another.
Decision another_host(std::string_view name);
// Returns the denial for a request to a provider that is not a model call.
Decision for_model_calls_only(const Provider& provider);

// Makes every decision about a task's network. The gateway and `stockade why` both ask here, so
// they cannot disagree. It opens no connection and resolves no name. Both arguments of the
// constructor must outlive it.
class Access {
 public:
  Access(const Policy& policy, const NetworkConfig& network_config);

  // Decides whether the host may be reached on at least one port.
  Decision for_name(const std::string& name) const;
  Decision for_connection(const Endpoint& endpoint) const;
  // Decides whether a granted endpoint may be reached at an address that its name resolved to.
  Decision for_address(const Endpoint& endpoint, const Address& address) const;
  // Decides an HTTP request to a granted endpoint, by network.rules.
  Decision for_request(const Endpoint& endpoint, const std::string& method,
                       const std::string& target) const;
  // Returns whether a rule about pushes narrows the endpoint: its own, or that of another host of
  // its credential.
  bool limits_pushes(const Endpoint& endpoint) const;
  // Decides whether a push to `target` may create or move a ref.
  Decision for_push(const Endpoint& endpoint, const std::string& target,
                    const std::string& ref) const;
  // Returns whether only network.registries leads to the endpoint.
  bool is_only_registry(const Endpoint& endpoint) const;
  std::string registries_text() const;  // For the one question about them all.
  // Returns whether network.ignore lists the request, or with no target any request to the
  // endpoint.
  bool ignores(const Endpoint& endpoint, const std::optional<std::string>& target = {}) const;
  // Decides the server name that a client gives in the first bytes of a tunnel, as in TLS's SNI.
  Decision for_server_name(const Endpoint& endpoint, const std::string& name) const;

  // Returns the host that a DNS question is about. For _sip._tcp.example.org that is example.org,
  // unless a grant or a denial covers the longer name itself.
  std::string host_of_lookup(const std::string& name) const;
  // Returns whether a DNS question about the host may be sent out, which needs some port of the
  // host to be granted.
  bool may_look_up(const std::string& host) const;

  // Decides whether the task may still send to the endpoint after it has opened a private file.
  Decision for_private_data(const Endpoint& endpoint) const;

  // Returns whether the gateway must read the endpoint's HTTP, and so decrypt its TLS.
  bool is_inspected(const Endpoint& endpoint) const;
  bool has_rules(const Endpoint& endpoint) const;
  // Returns the address that network.hosts gives the host, if any.
  std::optional<Address> mapping_of(const std::string& host) const;

  // These four record the operator's answers to questions while the task runs.
  void grant(const std::string& target);
  void refuse(const std::string& target);
  void settle_registries(bool granted);
  void settle_private_data(const std::string& target, bool may_go);
  // False if the policy denies all of the target, or it was revoked.
  bool may_widen(const std::string& target) const;
  // Grants a target although the operator has refused it before.
  void widen(const std::string& target);
  void deny(const std::string& target);
  // Denies the target from now on. Returns false if no part of the target was granted.
  bool revoke(const std::string& target);
  // Denies a target that was revoked in an earlier run of the task, or in its parent.
  void inherit_revocation(const std::string& target);
  // Withdraws the grants of setup.allow.
  void end_setup();

  // Returns a warning for each part of the policy that has no effect, and so is probably a mistake.
  std::vector<std::string> network_warnings(const Policy& policy) const;

  // Returns the loopback addresses at which the gateway must listen inside the task: one for each
  // provider's API and each granted port of localhost. Throws if there are too many.
  std::vector<SocketAddress> loopback_listeners() const;
  // Returns whether the task may connect to any address beyond loopback. With `by_ipv6`, only
  // grants of IPv6 addresses count.
  bool reaches_beyond_loopback(bool by_ipv6) const;
  // Returns whether the task needs CA certificates beyond the system's.
  bool changes_trust() const;

 private:
  struct Entry {
    Target target;
    std::string source;
    std::string cure;
  };

  bool is_registry(const Endpoint& endpoint) const;
  Decision for_registry(const std::string& target) const;
  Decision for_forge_request(const Endpoint& endpoint, const std::string& method,
                             const std::string& target) const;
  std::vector<Target> reachable() const;  // What is granted, and the registries.
  const Entry* denial_of(const Endpoint& endpoint) const;
  Decision ungranted(const std::string& target, const std::string& problem) const;

  const NetworkPolicy& policy_;
  const NetworkConfig& network_config_;
  bool is_setting_up_;
  std::vector<Entry> grants_;
  std::vector<Target> registries_;
  Registries use_of_registries_;
  std::vector<Entry> denials_;
  std::map<std::string, bool> private_data_may_go_;
};

}  // namespace stockade::policies
