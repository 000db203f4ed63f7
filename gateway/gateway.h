#pragma once

#include <map>
#include <memory>
#include <string>

#include "gateway/authoriser.h"
#include "gateway/dialer.h"
#include "gateway/dns/synthetic_addresses.h"
#include "gateway/io/fiber.h"
#include "gateway/models/call_history.h"
#include "gateway/models/meter.h"
#include "gateway/secrets/secret_scanner.h"
#include "gateway/secrets/secret_store.h"
#include "gateway/tls/tls.h"

namespace stockade::gateway {

// The state that all of one task's connections share. A member may refer to those declared before
// it.
struct Gateway {
  // Held while the task may have more to send on a connection. When the task ends, the gateway
  // waits until no token is held, so that a last upload is not cut short.
  using SendingToken = std::shared_ptr<void>;

  // Reads every file that the gateway will need, because confine_gateway() forbids that later.
  Gateway(Channel& channel, const protocol::to_gateway::Serve& start);

  SendingToken begin_sending();
  void update_secrets(int file);  // A sealed file of JSON, as at the start.

  EventLoop loop;
  policies::Policy policy;
  const policies::NetworkConfig network_config;
  policies::Access access{policy, network_config};
  SecretStore secrets;
  SecretScanner scanner{secrets.all(), network_config.mark};
  const std::string system_roots;
  SupervisorClient supervisor;
  Authoriser authoriser{supervisor, access, !policy.files.private_paths.empty()};
  SyntheticAddresses addresses;
  TrafficTotals totals{policy.limits.upload};
  Meter meter{policy.limits};
  // By provider and model.
  std::map<std::pair<std::string, std::string>, CallHistory> call_histories;
  Tls tls{system_roots + network_config.added_roots};
  Dialer dialer{loop, supervisor, access, totals, secrets.proxy(), network_config.no_proxy};

  size_t sending_tokens = 0;
  WaitQueue sending_token_released;
};

}  // namespace stockade::gateway
