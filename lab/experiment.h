#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/value.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "lab/dataset.h"
#include "lab/experiment_journal.h"
#include "lab/recordings.h"
#include "lab/runner.h"
#include "lab/version_stats.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// One version of a harness under trial.
struct HarnessVersion {
  policies::Harness harness;
  std::string path;        // Of its folder, or of the one that it is a changed copy of.
  std::string vouched_by;  // For a copy that has passed the gate, the digest of the original.

  Value described() const;
};

// What tools that reach outside may do.
enum class ToolMode : uint8_t { kReplayed, kSandboxed, kLive };

// The conditions under which cases are run.
class Experiment {
 public:
  // No task sees these harnesses' folders, or any file that is known to hold answers.
  Experiment(const cli::Invocation& invocation, const engine::Context& context,
             const std::vector<std::string>& folders, ToolMode tools = ToolMode::kLive);

  // Throws whatever would stop a case from starting. Returns the policy of the first.
  policies::Policy check_can_start(const HarnessVersion& arm, const Dataset& cases, const Budget& budget);

  // What the caller has chosen that bears on an outcome, to tell one experiment from another.
  Value conditions() const;

  // Throws if a case would pass with any answer.
  void check_judged(const HarnessVersion& arm, const Dataset& cases) const;

  // Runs each case on each arm, but for those that this phase of the ledger has. If the budget
  // is spent first, or a task is cancelled, some are missing from the tallies.
  std::vector<VersionStats> measure(Runner& runner, const ExperimentJournal& journal, const std::string& phase,
                             const std::vector<const HarnessVersion*>& arms, const Dataset& cases) const;

 private:
  engine::RunPlan plan(const HarnessVersion& arm, const Case& one, bool quiet) const;
  void check_budget(const HarnessVersion& arm, const policies::Policy& policy, const Budget& budget) const;

  const cli::Invocation& invocation_;
  const engine::Context& context_;
  std::vector<std::string> hidden_;
  ToolMode tools_;
  std::unique_ptr<Recordings> recordings_;
};

}  // namespace stockade::lab
