#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/run/run_plan.h"
#include "engine/workspace/change_list.h"
#include "engine/workspace/conflicts.h"
#include "protocol/supervisor_link.h"

// A sync merges the host's newer commits and files into a task, whose changes are then measured
// from the host as it is now. On a conflict it writes nothing.
namespace stockade::engine {

struct SyncResult {
  std::vector<Conflict> conflicts;
  ChangeList changes;  // What the sync does to the task.

  Value to_value() const;
};

// The task is frozen meanwhile. Throws kConflict if it is not live.
SyncResult sync_task(const Context& context, const std::string& name);

// Starts a fork or a resumed task, and syncs it before its command runs. If that fails, the task is
// refused with the reason.
protocol::SupervisorLink start_synced_task(const Context& context, RunPlan& plan,
                                           const protocol::Stdio& stdio = {});

}  // namespace stockade::engine
