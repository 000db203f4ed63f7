#pragma once

#include "common/requests.h"
#include "policies/network/wiring.h"
#include "policies/orders.h"

// From what a user wrote to what a supervisor takes, so that it need parse none of it.
namespace stockade {

// `request` has what was found on this host, and the harness whose checks may have hosts.
Orders orders_for(Policy policy, const Wiring& wiring, const RunRequest& request);

// Throws if a setting of an exec is not as a policy would have it. `time` may be empty.
ExecRequest checked_exec(ExecRequest request, const std::string& time);

}  // namespace stockade
