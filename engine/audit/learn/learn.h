#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/tasks/tasks.h"
#include "policies/policy.h"

namespace stockade::engine {

struct LearnResult {
  policies::Policy policy;
  std::vector<std::string> suggestions;  // What the tasks were refused. `policy` grants none of it.
  std::string text;  // The policy as a TOML file, with the reasons and the suggestions as comments.

  Value to_value() const;
};

// Works out the smallest policy under which the tasks' runs would have worked. Each task must
// have run and ended.
LearnResult learn_policy(const Context& context, const TaskSelection& selection);

}  // namespace stockade::engine
