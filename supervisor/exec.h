#pragma once

#include <memory>

#include "sandbox/orphaned_exec.h"
#include "store/recorder.h"
#include "supervisor/sandbox_instance.h"

namespace stockade::supervisor {

// One more command in a live task. It is confined as the first is, and shares its budgets.
class Exec {
 public:
  // Records it, then starts it. The result goes to `client`, which must outlive that or be dropped.
  Exec(EventLoop& loop, SandboxInstance& task, store::Recorder& recorder, Channel& client,
       const protocol::ExecRequest& request, uint64_t number);

  void signal(int signal) { job_->signal(signal); }
  void drop_client();
  // For when the task's processes have gone.
  void end_with_task();
  void flush() { job_->streams().flush(); }
  // It has ended, and so has all that it left behind.
  bool is_over() const { return has_ended_ && job_->is_deserted(); }

 private:
  // The first call decides the result, and has the whole tree killed.
  void stop(store::Result result);
  // Finishes, once whatever the shepherd can no longer answer for has been killed.
  void round_up();
  void finish();

  SandboxInstance& task_;
  store::Recorder& recorder_;
  Channel* client_;
  uint64_t number_;
  protocol::LaunchSpec spec_;
  std::optional<store::Result> decided_;
  bool has_ended_ = false;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  sandbox::OrphanedExec strays_;
  std::unique_ptr<Process> outsider_;
  std::unique_ptr<sandbox::CommandLink> link_;
  std::unique_ptr<Job> job_;
  Timer timer_;
};

}  // namespace stockade::supervisor
