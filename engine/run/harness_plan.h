#pragma once

#include "engine/run/run_plan.h"
#include "policies/harness/harness.h"

namespace stockade::engine {

// A user's text as the harness's [redact] leaves it, for the record and the model.
std::string redacted(const std::string& text, const Value& agent, const std::string& workspace,
                     const Caller& caller);

// Throws unless it fits the agent's input_schema.
void check_input(const Value& agent, const std::string& input);

// Leaves a task its providers and its set-up, and nothing else by which it could act outside.
void cut_off_tools(policies::Policy& policy);

// Refuses what would otherwise fail at the first request to a model. It reads no key.
void rehearse(const policies::Harness& harness, policies::Policy& policy,
              const policies::Config& config, bool has_checks);

// Fills in the plan of a new run. `path` is the harness's folder, if it has one. A copy that has
// passed the gate may run on the approval of its original, whose digest is `vouched_by`.
void plan_harness(RunPlan& plan, policies::Harness harness, const std::string& path,
                  const cli::Invocation& invocation, const Context& context,
                  const std::string& vouched_by = {});

// The same for one that carries on a task, or replays it. The plan has its policy already.
void plan_later_run(RunPlan& plan, const store::TaskRecord& earlier,
                    const cli::Invocation& invocation, const Context& context);

}  // namespace stockade::engine
