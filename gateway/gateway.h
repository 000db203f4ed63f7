#pragma once

#include <memory>

#include "gateway/authoriser.h"
#include "gateway/dialer.h"
#include "gateway/dns/synthetic_addresses.h"
#include "gateway/models/meter.h"
#include "gateway/secrets/secret_scanner.h"
#include "gateway/secrets/secret_store.h"
#include "gateway/tls/tls.h"

namespace stockade::gateway {

// What all of one task's connections share. Each part may depend on those above it.
struct Gateway {
  // Held while the task may have more to say on a connection, which is waited for when it ends.
  using Sending = std::shared_ptr<void>;

  // Reads all the files that it will ever need.
  Gateway(Channel& supervisor, const Value& settings, int spec, int secrets);

  Sending begin_sending();

  EventLoop loop;
  const policies::Policy policy;
  const policies::Wiring wiring;
  policies::Access access{policy, wiring};
  const Vault vault;
  const Screen screen{vault.all(), wiring.mark};
  const std::string system_roots;
  Link link;
  Asker asker{link, access, !policy.files.private_paths.empty()};
  Names names;
  Totals totals{policy.limits.upload};
  Meter meter{policy.limits};
  Tls tls{system_roots + wiring.added_roots};
  Dialer dialer{loop, link, access, totals, vault.proxy(), wiring.no_proxy};

  size_t senders = 0;
  Signal sender_ended;
};

}  // namespace stockade::gateway
