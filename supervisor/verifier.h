#pragma once

#include <memory>

#include "store/recorder.h"
#include "supervisor/checks.h"
#include "supervisor/harness/harness_mounts.h"

namespace stockade::supervisor {

// Gives the verdict on what a task left, when none of its processes is running.
class Judge {
 public:
  // The last two are for a harness.
  Judge(const Surroundings& surroundings, const store::TaskRecord& record,
        store::Recorder& recorder, SandboxInstance& task, const HarnessMounts* harness_mounts,
        Fd secrets);

  // Before the first program runs: keeps what `restore` names, as it is.
  void keep_originals(int root) const;

  // Runs the checks, and puts their results in `result`.
  void examine(store::Result& result, const std::string& output);
  // What the agent is told of those that failed; empty if none did, or trying again cannot help.
  std::string feedback(const store::Result& result) const;
  // Sets the status and the reason.
  void pronounce(store::Result& result) const;
  // False if no check is running.
  bool cancel(const std::string& reason);

 private:
  const Value& harness() const { return task_.request().harness; }
  Fd open_workspace(int root) const;
  std::optional<store::CheckResult> restore() const;
  Value::Array checks_of_harness() const;
  store::CheckResult run_harness_check(const Value& settings, const std::string& output);
  store::CheckResult run(Check::Brief brief);

  const Surroundings& surroundings_;
  const store::TaskRecord& record_;
  store::Recorder& recorder_;
  SandboxInstance& task_;
  const HarnessMounts* harness_mounts_;
  Fd secrets_;
  std::unique_ptr<Check> check_;
  std::string feedback_;
  policies::Duration time_spent_{};  // A harness's checks share one more of the task's time limit.
  std::optional<std::string> cancellation_;
};

}  // namespace stockade::supervisor
