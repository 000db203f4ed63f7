#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"
#include "lab/experiment.h"
#include "lab/runner.h"
#include "policies/harness/form.h"

namespace stockade::lab {

// A charter file: what a research program may change and spend, and what would count as a gain.
struct Charter {
  std::string goal;                 // What the proposer is told to aim for.
  std::vector<std::string> levers;  // The fields of the harness that may change.
  ToolMode tools = ToolMode::kSandboxed;
  std::string development;   // The path of the dataset that the search uses.
  std::string confirmation;  // The path of the sealed dataset, which the proposer never sees.
  Value provider;            // The proposer's provider, or null for the harness's.
  Value model;               // The proposer's model, or null for the harness's.

  Budget budget;
  size_t candidates = 0;  // The most changes to try.

  double error_rate = 0;  // The accepted chance of confirming a gain that is not real.
  double least_gain = 0;  // In success rate.
  size_t finalists = 0;   // The most candidates that go to the sealed set.
  size_t most_uses = 0;   // Of the sealed set, by all programs together.

  size_t patience = 0;  // The search ends after this many candidates in a row with no gain.
  double enough_success_rate = 0;

  // The whole charter less its cost and time, which may change when a program is resumed.
  Value terms;

  static const policies::Form& form();
  // Reads the file with the caller's ids. Throws if it is not a valid charter.
  static Charter read(const std::string& path, const Caller& caller);
};

}  // namespace stockade::lab
