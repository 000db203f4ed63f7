#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/task_record.h"
#include "supervisor/background_job.h"
#include "supervisor/sandbox_instance.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// Keeps a turn at each of a task's model calls. It freezes the task, stores its files, thaws it,
// and only then lets the gateway send the call. The gateway announces one call at a time, so calls
// that were made together get a turn each. A turn that cannot be kept holds up nothing.
class TurnKeeper {
 public:
  TurnKeeper(EventLoop& loop, const store::TaskRecord& record, TaskState& state,
             SandboxInstance& task);

  // Adds a warning if a turn was not kept.
  void report(store::Result& result) const;
  // Call this when the run has ended. It drops the layers that unfinished work has left.
  void tidy() const;

 private:
  void begin_turn(EventLoop::Callback send_call);
  void freeze_task();
  void start_copying();
  void end_turn(const Value& outcome);
  void start_squashing();
  void stop();

  EventLoop& loop_;
  const store::TaskRecord& record_;
  TaskState& state_;
  SandboxInstance& task_;
  int64_t number_;                 // Of the latest model call.
  EventLoop::Callback send_call_;  // Null unless a call is waiting.
  Value layers_;                   // Of the latest turn that this run has kept.
  std::unique_ptr<BackgroundJob> job_;
  bool holds_freeze_ = false;
  bool is_stopped_ = false;
  bool may_have_leftovers_ = false;
  uint64_t failures_ = 0;
  std::string first_failure_;
};

}  // namespace stockade::supervisor
