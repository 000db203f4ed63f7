#pragma once

#include <string>

#include "engine/context.h"
#include "store/result.h"

namespace stockade::engine {

// Keeps a snapshot of a task's files. A live task is frozen while they are copied. The checkpoint
// is stored as a task that never ran, so that diff, apply, cp and fork work on it.
store::Result checkpoint_task(const Context& context, const std::string& name);

}  // namespace stockade::engine
