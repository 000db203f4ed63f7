#pragma once

#include <optional>
#include <string_view>

#include "engine/tasks/following.h"
#include "engine/tasks/tasks.h"

namespace stockade::cli {

// An engine::LogSink that writes a task's output to this process's stdout and stderr.
void print_log(engine::LogStream stream, std::string_view bytes);

// Prints a task's logs as they grow, and returns how it ended.
store::Result follow_to_end(const engine::Tasks& tasks, const store::TaskRecord& record);

// The same, and passes stdin to the task. Returns nothing if the caller detaches first.
std::optional<store::Result> follow_with_input(const engine::Tasks& tasks,
                                               const store::TaskRecord& record, bool quiet);

}  // namespace stockade::cli
