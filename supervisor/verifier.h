#pragma once

#include <memory>

#include "supervisor/checks.h"
#include "supervisor/harness/harness_mounts.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// Gives the verdict on what a task left, when none of its processes is running.
class Verifier {
 public:
  // The last two are for a harness.
  Verifier(const SupervisorContext& context, const store::TaskRecord& record, TaskState& state,
           SandboxInstance& task, const HarnessMounts* harness_mounts, Fd secrets);

  // Before the first program runs: keeps what `restore` names, as it is.
  void keep_originals(int root) const;

  // Runs the checks, and puts their results in `result`.
  void run_checks(store::Result& result, const std::string& output);
  // What the agent is told of those that failed; empty if none did, or trying again cannot help.
  std::string feedback(const store::Result& result) const;
  // Sets the status and the reason.
  void give_verdict(store::Result& result) const;
  // Kills the check that is running, if there is one.
  void cancel_check() const;

 private:
  const Value& harness() const { return task_.request().harness; }
  Fd open_workspace(int root) const;
  std::optional<store::CheckResult> restore() const;
  Value::Array checks_of_harness() const;
  store::CheckResult run_harness_check(const Value& settings, const std::string& output);
  store::CheckResult run(Check::Request wanted);

  const SupervisorContext& context_;
  const store::TaskRecord& record_;
  TaskState& state_;
  SandboxInstance& task_;
  const HarnessMounts* harness_mounts_;
  Fd secrets_;
  std::unique_ptr<Check> check_;
  std::string feedback_;
  policies::Duration time_spent_{};  // A harness's checks share one more of the task's time limit.
};

}  // namespace stockade::supervisor
