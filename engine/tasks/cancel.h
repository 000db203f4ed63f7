#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "engine/tasks/tasks.h"
#include "policies/units.h"

namespace stockade::engine {

// Which tasks to stop, and how long they have to end by themselves.
struct CancelRequest {
  TaskSelection tasks;
  policies::Duration grace = std::chrono::seconds(5);  // Between SIGTERM and SIGKILL.
};

// What became of each task that was to be stopped.
struct CancelResult {
  std::vector<store::Result> ended;       // Includes the tasks that had ended already.
  std::map<std::string, Error> failures;  // By id. These tasks may still be running.

  Value to_value() const;
};

// Stops the tasks, and waits until they have ended. They share one grace period, and a stuck
// supervisor does not keep the other tasks running.
CancelResult cancel_tasks(const Context& context, const CancelRequest& request);
// The same for exact ids. An id that no task has is skipped. `while_ending` is called now and then
// once the supervisors have been told, and may throw to give up the wait.
CancelResult cancel_by_id(const Tasks& tasks, const std::vector<std::string>& ids,
                          policies::Duration grace, const std::function<void()>& while_ending = {});

}  // namespace stockade::engine
