#pragma once

#include "client/run_plan.h"
#include "policies/harness/harness.h"

namespace stockade {

// A user's text as the harness's [redact] leaves it, for the record and the model.
std::string redacted(const std::string& text, const Value& agent, const std::string& workspace,
                     const Caller& caller);

// Refuses what would otherwise fail at the first request to a model. It reads no key.
void rehearse(const Harness& harness, Policy& policy, const Config& config, bool has_checks);

// Fills in the plan of a new run. `path` is the harness's folder, if it has one.
void plan_harness(RunPlan& plan, Harness harness, const std::string& path,
                  const Invocation& invocation, const Context& context);

// The same for one that carries on a task, or replays it. The plan has its policy already.
void plan_later_run(RunPlan& plan, const TaskRecord& earlier, const Invocation& invocation,
                    const Context& context);

}  // namespace stockade
