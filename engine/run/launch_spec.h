#pragma once

#include "policies/network/connections.h"
#include "protocol/control.h"
#include "protocol/launch_spec.h"

// From what a user wrote to what a supervisor takes, so that it need parse none of it.
namespace stockade {

// `request` has what was found on this host, and the harness whose checks may have hosts.
// `revoked` has the targets that were revoked in earlier runs.
Orders orders_for(Policy policy, const Wiring& wiring, const RunRequest& request,
                  const std::vector<std::string>& revoked);

// Throws if a setting of an exec is not as a policy would have it. `time` may be empty.
ExecRequest checked_exec(ExecRequest request, const std::string& time);

}  // namespace stockade
