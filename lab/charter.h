#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "lab/experiment.h"
#include "lab/runner.h"
#include "policies/harness/form.h"

namespace stockade::lab {

// What a research program may do, and what would count as a gain.
struct Charter {
  std::string goal;
  std::vector<std::string> levers;
  ToolMode tools = ToolMode::kSandboxed;
  std::string development;
  std::string confirmation;
  Value provider;  // The proposer's; these two may be null.
  Value model;

  Budget budget;
  size_t candidates = 0;

  double error_rate = 0;
  double least_gain = 0;
  size_t finalists = 0;
  size_t most_uses = 0;

  size_t patience = 0;
  double enough_success_rate = 0;  // A success rate.

  Value terms;  // All that it says but the money and the time, which may change between sittings.

  static const policies::Form& form();
  static Charter read(const std::string& path, const Caller& caller);
};

}  // namespace stockade::lab
