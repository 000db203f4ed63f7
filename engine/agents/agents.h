#pragma once

#include <optional>
#include <string>

#include "engine/context.h"
#include "engine/run/run_plan.h"

// The agents' commands, such as `stockade claude`. Each session is one task, whose home holds its
// conversation.
namespace stockade::engine {

inline constexpr const char* kAgentLabel = "stockade.agent";  // Its value is the agent's name.

// Returns the agent's newest task in the project of the working directory. Throws if there is none.
store::Result last_task_of_agent(const Context& context, const std::string& name);

// Plans a new session, or with `request.origin_task` the next run of an earlier one.
// `request.command` has the arguments for the agent.
RunPlan plan_agent(const Context& context, const std::string& name, StartRequest request);

}  // namespace stockade::engine
