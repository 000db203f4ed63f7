#pragma once

#include "client/context.h"
#include "client/invocation.h"

namespace stockade {

// The `doctor` command. It runs small tasks and reports what they found. Exits 0 if a task can run
// here under the default policy.
int doctor(const Invocation& invocation, const Context& context);

}  // namespace stockade
