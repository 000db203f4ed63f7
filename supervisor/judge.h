#pragma once

#include <memory>

#include "store/recorder.h"
#include "supervisor/checks.h"
#include "supervisor/harness/harness_mounts.h"

namespace stockade {

// Gives the verdict on what a task left, when none of its processes is running.
class Judge {
 public:
  // The last two are for a harness.
  Judge(const Surroundings& surroundings, const TaskRecord& record, Recorder& recorder,
        Enclosure& task, const Furniture* furniture, Fd secrets);

  // Before the first program runs: keeps what `restore` names, as it is.
  void keep_originals(int root) const;

  // Runs the checks, and puts their results in `result`.
  void examine(Result& result, const std::string& output);
  // What the agent is told of those that failed; empty if none did, or trying again cannot help.
  std::string feedback(const Result& result) const;
  // Sets the status and the reason.
  void pronounce(Result& result) const;
  // False if no check is running.
  bool cancel(const std::string& reason);

 private:
  const Value& harness() const { return task_.request().harness; }
  Fd open_workspace(int root) const;
  std::optional<CheckResult> restore() const;
  Value::Array checks_of_harness() const;
  CheckResult run_harness_check(const Value& settings, const std::string& output);
  CheckResult run(Check::Brief brief);

  const Surroundings& surroundings_;
  const TaskRecord& record_;
  Recorder& recorder_;
  Enclosure& task_;
  const Furniture* furniture_;
  Fd secrets_;
  std::unique_ptr<Check> check_;
  std::string feedback_;
  Duration time_spent_{};  // A harness's checks share one more of the task's time limit.
  std::optional<std::string> cancellation_;
};

}  // namespace stockade
