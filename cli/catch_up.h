#pragma once

#include "cli/invocation.h"
#include "engine/context.h"

namespace stockade::cli {

// Reports what went wrong in the background since the last command, and cleans up after tasks
// whose supervisors died. Each command calls it first, but `run` does so while its task sets up.
void catch_up(const Invocation& invocation, const engine::Context& context);

}  // namespace stockade::cli
