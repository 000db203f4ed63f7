#pragma once

#include <string>

#include "engine/run/run_plan.h"
#include "policies/config.h"
#include "policies/harness/harness.h"

// What planning a task involves when the task is a harness.
namespace stockade::engine {

// Returns a user's text without what the harness's [redact] table keeps from the record and the
// model. `workspace` may be empty; otherwise secrets in its files are redacted too.
std::string redacted(const std::string& text, const Value& agent, const std::string& workspace,
                     const Caller& caller);

// Throws unless `input` fits the agent's input_schema, either as JSON or as a plain string.
void check_input(const Value& agent, const std::string& input);

// Removes every means by which a task could act outside its sandbox, except its providers and its
// set-up. Write grants become copies.
void cut_off_tools(policies::Policy& policy);

// Refuses a harness that would fail at its first request to a model, or could never succeed. Lifts
// the default limit on cost from `policy` if nothing could be billed. It reads no key.
void check_harness_can_run(const Context& context, const policies::Config& config,
                           const policies::Harness& harness, policies::Policy& policy,
                           bool has_checks);

// The part of plan_task() for a new run of a harness. It sets the plan's policy and command.
void plan_harness_run(const Context& context, const StartRequest& request,
                      policies::Harness harness, RunPlan& plan);

// The part of plan_task() that carries on or replays a harness's task. The plan has its policy.
void plan_later_harness_run(const Context& context, const StartRequest& request,
                            const store::TaskRecord& earlier, RunPlan& plan);

}  // namespace stockade::engine
