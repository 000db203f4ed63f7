#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"

namespace stockade::lab {

// A job that Stockade gives a model for itself. It runs as any harness does, in a sandbox, with a
// ceiling on its cost and a record, and its answer is not trusted.
struct ModelJob {
  Value agent;  // Without a name.
  Value acceptance;
  std::string name;
  std::string input;
  std::vector<cli::PolicyChoice::Flag> flags;

  void grant(const char* key, std::string text);
  // It takes the caller's choice of confinement, and its own --cost if the command has one.
  engine::RunPlan plan(const cli::Invocation& invocation, const engine::Context& context) const;
};

}  // namespace stockade::lab
