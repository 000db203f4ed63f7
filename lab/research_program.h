#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "lab/charter.h"
#include "lab/dataset.h"
#include "lab/experiment.h"
#include "lab/experiment_journal.h"
#include "lab/gate.h"
#include "lab/proposer.h"
#include "lab/runner.h"
#include "lab/version_stats.h"

namespace stockade::lab {

// Searches for a better harness on the development set, and then tests the best candidates on the
// sealed set. Each step is kept in a journal, so a program that is run again repeats no step and
// reaches the same decisions.
class ResearchProgram {
 public:
  // Makes every check that needs no task. `path` is the harness's folder.
  ResearchProgram(const std::string& path, const Charter& charter, const Budget& budget,
                  const ExperimentOptions& options, const engine::Context& context);

  // Returns the report, whose `complete` is false if the budget ran out first, or a task was
  // cancelled.
  Value run();

  const Runner& runner() const { return runner_; }

 private:
  struct Candidate {
    std::string name;
    Value patch;
    std::string reason;
    std::string refusal;  // Empty if the candidate passed the gate.
    std::optional<HarnessVersion> version;
    VersionStats stats;
    double gain = 0;
    Value confirmation;
  };
  struct Unfinished {};  // Thrown when a task that is needed has no outcome.

  std::string check_can_start();
  ExperimentJournal open_journal() const;
  std::vector<VersionStats> measure(const std::string& phase,
                                    const std::vector<const HarnessVersion*>& versions,
                                    const Dataset& cases);

  void search();
  std::string reason_to_stop() const;
  Value ask_for(const std::string& name);
  void try_candidate(const std::string& name);
  std::vector<Candidate*> ranked();  // The candidates with a gain, the best first.

  void confirm();
  Value report() const;
  void say(const std::string& news) const;

  const engine::Context& context_;
  const Charter& charter_;
  const HarnessVersion baseline_;
  const Gate gate_;
  const Budget budget_;
  const Dataset development_;
  const Dataset sealed_;
  Experiment experiment_;
  const Proposer proposer_;
  ExperimentJournal journal_;
  Runner runner_;

  VersionStats baseline_stats_;
  std::list<Candidate> candidates_;
  std::string stopped_by_;
  const Candidate* winner_ = nullptr;
  std::optional<std::string> proposal_;
};

}  // namespace stockade::lab
