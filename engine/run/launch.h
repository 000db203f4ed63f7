#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "policies/policy.h"
#include "protocol/supervisor_link.h"
#include "store/result.h"

namespace stockade::engine {

// A file in the state directory that lists where a service listens, an endpoint to a line. Every
// task is denied those endpoints.
inline constexpr const char* kServiceEndpoints = "endpoints";
std::vector<std::string> read_service_endpoints(const Context& context);

// Fetches the plan's secrets, fits its policy to this host, and gives the task to a new supervisor,
// whose messages follow on the link. `stdio` is the shape that the task's streams are to have.
protocol::SupervisorLink start_task(const Context& context, const RunPlan& plan,
                                    const protocol::Stdio& stdio = {});

// Like start_task(), but only freezes the workspace.
std::unique_ptr<protocol::Snapshot> take_snapshot(const Context& context, const RunPlan& plan);

// Returns the result that a supervisor's last message holds, or with no message a lost task's.
store::Result result_in(const std::optional<Message>& message);

// Waits for a task that leaves no record. Its output is dropped.
store::Result await_trial(protocol::SupervisorLink& link);

// Runs a task for Stockade's own purposes and waits for it. The task leaves no record, and its
// output is dropped.
store::Result run_trial(const Context& context, const policies::Policy& policy,
                        const std::vector<std::string>& command);

}  // namespace stockade::engine
