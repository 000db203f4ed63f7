#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

struct LearnRequest {
  std::vector<std::string> tasks;  // Each must have run and ended.
};

struct LearnResult {
  policies::Policy policy;
  std::vector<std::string> suggestions;  // What the tasks were refused. `policy` grants none of it.
  std::string text;  // The policy as a TOML file, with the reasons and the suggestions as comments.

  Value to_value() const;
};

// Works out the smallest policy under which the tasks' runs would have worked.
LearnResult learn_policy(const Context& context, const LearnRequest& request);

}  // namespace stockade::engine
