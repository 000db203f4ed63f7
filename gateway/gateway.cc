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

Gateway::Gateway(Channel& channel, const protocol::to_gateway::Serve& start)
    : policy(policy_of(start.policy)),
      wiring(policies::Wiring::from(start.wiring)),
      secrets(parse_byte_json(read_all(start.secrets.take().get())), wiring),
      system_roots(access.changes_trust() ? read_system_roots() : ""),
      supervisor(channel, start.orders.get(), Scrubber(secrets.all())) {
  for (const std::string& target : start.revoked) access.inherit_revocation(target);
}

Gateway::SendingToken Gateway::begin_sending() {
  ++sending_tokens;
  return {nullptr, [this](void*) {
            --sending_tokens;
            sending_token_released.notify();
          }};
}

}  // namespace stockade::gateway
