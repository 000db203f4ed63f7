#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/value.h"
#include "engine/tasks/tasks.h"
#include "policies/units.h"

namespace stockade::engine {

struct CancelRequest {
  TaskSelection tasks;
  policies::Duration grace = std::chrono::seconds(5);  // Between SIGTERM and SIGKILL.
};

struct CancelResult {
  std::vector<store::Result> ended;       // Includes the tasks that had ended already.
  std::map<std::string, Error> failures;  // By id. These tasks may still be running.

  Value to_value() const;
};

// Stops the tasks, and waits until they have ended. They share one grace period, and a stuck
// supervisor does not keep the other tasks running.
CancelResult cancel_tasks(const Context& context, const CancelRequest& request);
// The same for exact ids. An id that no task has is skipped.
CancelResult cancel_by_id(const Tasks& tasks, const std::vector<std::string>& ids,
                          policies::Duration grace);

// Asks the task's supervisor to cancel it, and does not wait. False if no supervisor is listening.
bool try_cancel(const Tasks& tasks, const store::TaskRecord& record, policies::Duration grace);

}  // namespace stockade::engine
