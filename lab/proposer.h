#pragma once

#include <string>

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "lab/experiment_journal.h"
#include "lab/gate.h"
#include "lab/model_job.h"
#include "policies/harness/harness.h"
#include "policies/policy.h"

namespace stockade::lab {

// Returns the data class of the answers of a task with that policy. A proposer sees those answers,
// so its provider must be cleared for the class.
std::string class_of_results(const policies::Policy& policy);

// Asks a model for a patch to a harness. The model has no tools and no files, and sees only a
// brief.
class Proposer {
 public:
  struct Suggestion {
    Value patch;
    std::string reason;
  };

  // A null provider or model stands for the harness's own.
  Proposer(const engine::Context& context, const policies::Harness& harness, const Value& provider,
           const Value& model, std::string data_class, ModelJobOptions options);

  // Returns the first few failures of the version with index `arm`, redacted as for the harness's
  // own agent. Sealed cases are left out, and the cases returned can never be sealed afterwards.
  Value failures_in(const ExperimentJournal& journal, const std::string& phase, size_t arm) const;

  // Plans the model's task. Its input is `brief`, with the fields that the gate lets change.
  engine::RunPlan plan(const Gate& gate, Object brief) const;

  static Suggestion suggestion_in(const std::string& answer);
  // Throws if a model's patch could read what the model was not shown, as by copying a hidden check
  // into the instructions.
  static void check_reads_nothing(const Value& patch);

 private:
  const engine::Context& context_;
  const policies::Harness& harness_;
  Value provider_;
  Value model_;
  std::string data_class_;
  ModelJobOptions options_;
  bool is_granted_;  // The caller has named the provider, or approved the harness that names it.
};

}  // namespace stockade::lab
