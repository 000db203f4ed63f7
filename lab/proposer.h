#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "lab/gate.h"
#include "lab/experiment_journal.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// The class of what a task of that policy answers, for which a proposer's provider must be cleared.
std::string class_of_results(const policies::Policy& policy);

// Asks a model for a patch. The model has no tools and no files: it sees only the brief.
class Proposer {
 public:
  struct Suggestion {
    Value patch;
    std::string reason;
  };

  // A null provider or model is the harness's.
  Proposer(const engine::Context& context, const policies::Harness& harness, const Value& provider,
           const Value& model, std::string data_class);

  // The first failures of one arm, as the harness's own agent may know of them. None is of a sealed
  // case, and none can be sealed afterwards.
  Value failures_in(const ExperimentJournal& journal, const std::string& phase, size_t arm) const;

  // The members of `brief` join those that describe the harness and what may change in it.
  engine::RunPlan plan(const Gate& gate, Object brief, const cli::Invocation& invocation) const;

  static Suggestion suggestion_in(const std::string& answer);
  // Throws if a patch would read what its writer was not shown, as by copying a hidden check.
  static void check_reads_nothing(const Value& patch);

 private:
  const engine::Context& context_;
  const policies::Harness& harness_;
  Value provider_;
  Value model_;
  std::string data_class_;
  bool is_granted_;
};

}  // namespace stockade::lab
