#pragma once

#include "engine/tasks/tasks.h"

namespace stockade::cli {

// Prints a task's logs as they grow, and returns how it ended.
store::Result follow_to_end(const engine::Tasks& tasks, const store::TaskRecord& record);

}  // namespace stockade::cli
