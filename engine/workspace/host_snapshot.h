#pragma once

#include <memory>

#include "engine/run/run_plan.h"
#include "protocol/paused_task.h"

namespace stockade::engine {

// A task's workspace as it is on the host now, frozen as a new task would have it, and so without
// what `policy` hides. Make it before this process enters a user namespace.
class HostSnapshot {
 public:
  HostSnapshot(const Context& context, const store::TaskRecord& task,
               const policies::Policy& policy);

  const store::TaskRecord& record() const { return record_; }

 private:
  std::unique_ptr<protocol::Snapshot> snapshot_;
  store::TaskRecord record_;
};

}  // namespace stockade::engine
