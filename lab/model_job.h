#pragma once

#include <optional>
#include <string>

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"
#include "policies/choice.h"

namespace stockade::lab {

// What the caller may choose about a ModelJob. The texts are as in a policy.
struct ModelJobOptions {
  std::optional<std::string> cost;
  std::optional<std::string> confinement;
  // The policy that the caller chose for an experiment's cases. A job takes only its confinement.
  policies::PolicyChoice callers_policy;
};

// Work that Stockade itself gives to a model, such as proposing a patch. It runs as any harness
// does, in a sandbox, with a ceiling on its cost and a record. Its answer is not trusted.
struct ModelJob {
  Value agent;       // As agent.toml, less the name.
  Value acceptance;  // As acceptance.toml.
  std::string name;
  std::string input;
  policies::PolicyChoice grants;

  engine::RunPlan plan(const ModelJobOptions& options, const engine::Context& context) const;
};

}  // namespace stockade::lab
