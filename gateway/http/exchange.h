#pragma once

#include "gateway/gateway.h"
#include "gateway/http/upstream_pool.h"

namespace stockade::gateway {

// Takes one request of the task's, decides, and carries it and its reply. A refusal or a failure is
// recorded, and answered if no reply has begun.
void run_exchange(Gateway& gateway, const Route& route, Upstreams& upstreams, Leg& task);

}  // namespace stockade::gateway
