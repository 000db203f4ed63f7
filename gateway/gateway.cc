#include "gateway/gateway.h"

#include "base/json.h"
#include "gateway/tls/roots.h"
#include "policies/document.h"

namespace stockade::gateway {
namespace {

policies::Policy policy_of(const Value& document) {
  policies::Policy policy;
  policies::merge_document(policy, document, "the gateway's policy");
  return policy;
}

}  // namespace

Gateway::Gateway(Channel& supervisor, const Value& settings, int spec, int secrets)
    : policy(policy_of(settings["policy"])),
      wiring(policies::Wiring::from(settings["wiring"])),
      vault(parse_byte_json(read_all(secrets)), wiring),
      system_roots(access.changes_trust() ? read_system_roots() : ""),
      link(supervisor, spec, Scrubber(vault.all())) {
  for (const std::string& target : settings["revoked"].texts()) access.inherit_revocation(target);
}

Gateway::Sending Gateway::begin_sending() {
  ++senders;
  return {nullptr, [this](void*) {
            --senders;
            sender_ended.notify();
          }};
}

}  // namespace stockade::gateway
