#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"

namespace stockade::engine {

// In the state directory: where a service listens, a line each. No task may connect there.
inline constexpr const char* kServiceEndpoints = "endpoints";

// Starts a supervisor and gives it a task. This fills in what `request` takes from the policy, the
// caller and the operator's settings. The supervisor's messages follow on the link. A run that
// starts from another task inherits that task's revocations, except those in `regranted`.
protocol::SupervisorLink launch(const Context& context, const policies::Policy& policy,
                                protocol::RunRequest request, std::vector<int> fds = {},
                                const std::vector<std::string>& regranted = {});

// Runs a task of Stockade's own, which leaves no record, and whose output is dropped.
store::Result run_trial(const Context& context, const policies::Policy& policy,
                        const std::vector<std::string>& command);

}  // namespace stockade::engine
