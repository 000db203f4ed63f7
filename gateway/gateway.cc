#include "gateway/gateway.h"

#include "base/json.h"
#include "gateway/tls/roots.h"

namespace stockade::gateway {

Gateway::Gateway(Channel& channel, const protocol::to_gateway::Serve& start)
    : policy(protocol::decode_gateway_policy(start.policy)),
      network_config(policies::NetworkConfig::from(start.network_config)),
      secrets(parse_byte_json(read_all(start.secrets.take().get())), network_config),
      system_roots(access.changes_trust() ? read_system_roots() : ""),
      supervisor(channel, start.commands.get(), Scrubber(secrets.all())) {
  for (const std::string& target : start.revoked) access.inherit_revocation(target);
}

void Gateway::update_secrets(int file) {
  secrets.update(parse_byte_json(read_all(file)));
  scanner.set_known(secrets.all());
  supervisor.set_scrubber(Scrubber(secrets.all()));
}

Gateway::SendingToken Gateway::begin_sending() {
  ++sending_tokens;
  return {nullptr, [this](void*) {
            --sending_tokens;
            sending_token_released.notify();
          }};
}

}  // namespace stockade::gateway
