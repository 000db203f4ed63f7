#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "store/result.h"

namespace stockade::engine {

struct ListTasksRequest {
  bool includes_ended = false;
  bool only_checkpoints = false;    // Otherwise no checkpoint is listed.
  std::vector<std::string> labels;  // KEY or KEY=VALUE. A task must have them all.
};

// Returns the tasks, newest first.
std::vector<store::Result> list_tasks(const Context& context, const ListTasksRequest& request);

// A task's state, and the directory that holds its record.
struct TaskDescription {
  store::Result task;
  std::string directory;

  Value to_value() const;
};

TaskDescription describe_task(const Context& context, store::Result task);
TaskDescription show_task(const Context& context, const std::string& name);

}  // namespace stockade::engine
