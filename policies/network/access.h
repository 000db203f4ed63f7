#pragma once

#include <string>
#include <vector>

#include "policies/network/connections.h"
#include "policies/policy.h"

namespace stockade::policies {

struct Decision {
  enum class Verdict : uint8_t { kAllow, kAsk, kDeny };

  Verdict verdict = Verdict::kDeny;
  std::string rule;  // What decided it.
  std::string cure;

  bool allows() const { return verdict == Verdict::kAllow; }
  bool asks() const { return verdict == Verdict::kAsk; }
  bool denies() const { return verdict == Verdict::kDeny; }
};

// For a client that gives one name, having connected to another.
Decision another_host(std::string_view name);
Decision for_model_calls_only(const Provider& provider);

// Every decision about a task's network. The gateway and `stockade why` both ask here. It dials and
// resolves nothing. The policy and the wiring must outlive it.
class Access {
 public:
  Access(const Policy& policy, const Wiring& wiring);

  // On any port.
  Decision for_name(const std::string& name) const;
  Decision for_connection(const Endpoint& endpoint) const;
  // For an address that a granted endpoint has come to.
  Decision for_address(const Endpoint& endpoint, const Address& address) const;
  Decision for_request(const Endpoint& endpoint, const std::string& method,
                       const std::string& target) const;
  // For the name that a client gives in a tunnel's first bytes.
  Decision for_greeting(const Endpoint& endpoint, const std::string& name) const;

  // The host that a DNS question is about: example.org for _sip._tcp.example.org, unless a grant or
  // a denial has that longer name itself.
  std::string host_of_lookup(const std::string& name) const;
  // Whether a question about a name or an address may go outside: some port of it can be reached.
  bool may_look_up(const std::string& host) const;

  // For sending, once the task has opened a private file.
  Decision for_private_data(const Endpoint& endpoint) const;

  bool is_inspected(const Endpoint& endpoint) const;
  bool has_rules(const Endpoint& endpoint) const;
  std::optional<Address> mapping_of(const std::string& host) const;

  void grant(const std::string& target);
  void refuse(const std::string& target);
  void settle_private_data(const std::string& target, bool may_go);
  bool revoke(const std::string& target);  // False if none of it was granted.
  void inherit_revocation(const std::string& target);
  void end_setup();

  // What the policy says to no effect, which is most likely a slip.
  std::vector<std::string> doubts(const Policy& policy) const;

  // What the task's network namespace needs.
  std::vector<SocketAddress> doors() const;  // Loopback ports that the gateway serves.
  bool reaches_beyond_loopback(bool by_ipv6) const;
  bool changes_trust() const;

 private:
  struct Entry {
    Target target;
    std::string source;
    std::string cure;
  };

  const Entry* denial_of(const Endpoint& endpoint) const;
  Decision ungranted(const std::string& target, const std::string& problem) const;

  const NetworkPolicy& policy_;
  const Wiring& wiring_;
  bool is_setting_up_;
  std::vector<Entry> grants_;
  std::vector<Entry> denials_;
  std::map<std::string, bool> private_data_may_go_;
};

}  // namespace stockade::policies
