#pragma once

#include "cli/invocation.h"

namespace stockade::engine {

// validate or digest, of the harness that is the one operand. Returns the exit code.
int examine_harness(const cli::Invocation& invocation, const Context& context, bool only_digest);

}  // namespace stockade::engine
