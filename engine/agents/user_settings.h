#pragma once

#include "engine/agents/definition.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"

namespace stockade::engine {

// Gives a planned task the caller's own settings for an agent: the files that it shows, copies of
// its settings without their tokens, and what its MCP servers need. A remote server's token goes to
// the gateway. Any other token is left out, with a notice.
void add_user_settings(const Context& context, const AgentDefinition& agent, RunPlan& plan);

}  // namespace stockade::engine
