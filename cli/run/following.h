#pragma once

#include "engine/tasks/tasks.h"

namespace stockade {

// Prints a task's logs as they grow, and returns how it ended.
Result follow_to_end(const Tasks& tasks, const TaskRecord& record);

}  // namespace stockade
