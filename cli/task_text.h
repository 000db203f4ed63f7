#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/workspace/project_status.h"
#include "store/result.h"

namespace stockade::cli {

// The table that `ps` prints. `now` is in nanoseconds since the epoch, and gives each task's age.
std::string task_table(const std::vector<store::Result>& tasks, int64_t now);

// The table that `status` prints, with a line beneath a task for each conflict and question.
std::string status_table(const std::vector<engine::TaskStatus>& tasks, int64_t now);

// The lines that `show` prints. An empty field has no line.
std::string task_details(const store::Result& task);

}  // namespace stockade::cli
