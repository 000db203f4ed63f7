#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/run/run_plan.h"

namespace stockade {

// A job that Stockade gives a model for itself. It runs as any harness does, in a sandbox, with a
// ceiling on its cost and a record, and its answer is not trusted.
struct Errand {
  Value agent;  // Without a name.
  Value acceptance;
  std::string name;
  std::string input;
  std::vector<PolicyChoice::Flag> flags;

  void grant(const char* key, std::string text);
  // It takes the caller's choice of confinement, and its own --cost if the command has one.
  RunPlan plan(const Invocation& invocation, const Context& context) const;
};

}  // namespace stockade
