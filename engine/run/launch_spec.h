#pragma once

#include "policies/network/connections.h"
#include "protocol/control.h"
#include "protocol/launch_spec.h"

// From what a user wrote to what a supervisor takes, so that it need parse none of it.
namespace stockade::engine {

// `request` has what was found on this host, and the harness whose checks may have hosts.
// `revoked` has the targets that were revoked in earlier runs.
protocol::LaunchSpec launch_spec_for(policies::Policy policy, const policies::Wiring& wiring,
                                     const protocol::RunRequest& request,
                                     const std::vector<std::string>& revoked);

// Throws if a setting of an exec is not as a policy would have it. `time` may be empty.
protocol::ExecRequest checked_exec(protocol::ExecRequest request, const std::string& time);

}  // namespace stockade::engine
