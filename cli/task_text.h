#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/result.h"

namespace stockade::cli {

// The table that `ps` prints. `now` is in nanoseconds since the epoch, and gives each task's age.
std::string task_table(const std::vector<store::Result>& tasks, int64_t now);

// The lines that `show` prints. An empty field has no line.
std::string task_details(const store::Result& task);

}  // namespace stockade::cli
