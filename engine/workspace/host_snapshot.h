#pragma once

#include <optional>

#include "engine/run/run_plan.h"
#include "protocol/supervisor_link.h"

namespace stockade::engine {

// The workspace as it is on the host now, frozen as a new task under `plan`'s policy would have it,
// and so without what that policy hides. It is the base of a task that never starts, and that is
// gone with this object. Make it before this process enters a user namespace.
class HostSnapshot {
 public:
  HostSnapshot(const Context& context, const RunPlan& plan);
  HostSnapshot(const HostSnapshot&) = delete;
  HostSnapshot& operator=(const HostSnapshot&) = delete;
  ~HostSnapshot();

  const store::TaskRecord& record() const { return record_; }

 private:
  protocol::SupervisorLink link_;
  store::TaskRecord record_;
};

// Plans a fork that runs nothing and leaves no record. It holds the task's files.
RunPlan plan_idle_fork(const Context& context, const store::TaskRecord& record);

// Waits for the reply to RunRequest::pauses. Throws the reason if the task was refused before that.
protocol::reply::Paused await_pause(protocol::SupervisorLink& link);

}  // namespace stockade::engine
