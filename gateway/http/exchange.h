#pragma once

#include "gateway/gateway.h"
#include "gateway/http/upstream_pool.h"

namespace stockade::gateway {

// Receives one request from the task, authorises it, adds its credentials, and carries it to the
// server and the reply back. A refusal or a failure is recorded, and the task is sent an HTTP error
// unless a reply has begun.
void run_exchange(Gateway& gateway, const Route& route, UpstreamPool& upstreams, Transaction& task);

}  // namespace stockade::gateway
