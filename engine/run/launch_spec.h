#pragma once

#include <optional>

#include "base/harness_run.h"
#include "policies/network/connections.h"
#include "policies/policy.h"
#include "protocol/launch_spec.h"

namespace stockade::engine {

// Returns what a supervisor must enforce for `policy`, in a form that needs no parsing. Each of
// the harness's checks may have hosts of its own.
protocol::LaunchSpec launch_spec_for(const policies::Policy& policy,
                                     const policies::NetworkConfig& network_config,
                                     const std::optional<HarnessRun>& harness);

// Returns `policy` with the hosts of the harness's checks allowed too. A check may need the
// operator's certificates and proxy even though its task has no network.
policies::Policy with_hosts_of_checks(policies::Policy policy,
                                      const std::optional<HarnessRun>& harness);

}  // namespace stockade::engine
