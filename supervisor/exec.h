#pragma once

#include <memory>

#include "sandbox/orphaned_exec.h"
#include "supervisor/sandbox_instance.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// One more command in a live task. It is confined as the first is, and shares its budgets.
class Exec {
 public:
  // Records it, then starts it. The result goes to `client`, which must outlive that or be dropped.
  Exec(EventLoop& loop, SandboxInstance& task, TaskState& state, Channel& client,
       const protocol::ExecRequest& request, uint64_t number);

  void signal(int signal) { command_->signal(signal); }
  void drop_client();
  // For when the task's processes have gone.
  void end_with_task();
  void flush() { command_->streams().flush(); }
  // It has ended, and so has all that it left behind.
  bool is_over() const { return has_ended_ && command_->has_no_processes(); }

 private:
  // The first call decides the result, and has the whole tree killed.
  void stop(store::Result result);
  // Finishes, once whatever the shepherd can no longer answer for has been killed.
  void kill_orphans_and_finish();
  void finish();

  SandboxInstance& task_;
  TaskState& state_;
  Channel* client_;
  uint64_t number_;
  protocol::LaunchSpec spec_;
  std::optional<store::Result> decided_;
  bool has_ended_ = false;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  sandbox::OrphanedExec orphans_;
  std::unique_ptr<Process> entering_process_;
  std::unique_ptr<sandbox::CommandLink> link_;
  std::unique_ptr<SupervisedCommand> command_;
  Timer timer_;
};

}  // namespace stockade::supervisor
