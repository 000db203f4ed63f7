#pragma once

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"

namespace stockade::engine {

// Gives a planned task what one MCP server of the caller's settings needs: a remote server's host,
// with its tokens in the gateway, or a local server's own files. Returns the entry for the task's
// copy of the settings, or null if the server cannot be had. Call it with the caller's ids.
Value prepare_mcp_server(const Value& server, const Context& context, RunPlan& plan);

}  // namespace stockade::engine
