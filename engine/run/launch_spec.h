#pragma once

#include "base/value.h"
#include "policies/network/connections.h"
#include "policies/policy.h"
#include "protocol/launch_spec.h"

namespace stockade::engine {

// Returns what a supervisor must enforce for `policy`, in a form that needs no parsing. `harness`
// is RunRequest::harness, whose checks may each have hosts of their own.
protocol::LaunchSpec launch_spec_for(const policies::Policy& policy,
                                     const policies::NetworkConfig& network_config,
                                     const Value& harness);

// Returns `policy` with the hosts of the harness's checks allowed too. A check may need the
// operator's certificates and proxy even though its task has no network.
policies::Policy with_hosts_of_checks(policies::Policy policy, const Value& harness);

}  // namespace stockade::engine
