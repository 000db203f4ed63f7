#include "lab/model_job.h"

#include "base/folder.h"
#include "base/json.h"
#include "engine/policy/resolve.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

engine::RunPlan ModelJob::plan(const ModelJobOptions& options,
                               const engine::Context& context) const {
  policies::PolicyChoice policy = grants;
  if (options.cost) policy.set("limits.cost", *options.cost);
  if (options.confinement) policy.set("confinement", *options.confinement);
  if (engine::resolve_policy(options.callers_policy, context.caller).confinement ==
      policies::Confinement::kAuto)
    policy.set("confinement", "auto");
  Value named = agent;
  named.set("name", "stockade-" + name);
  const Folder folder{
      {{"agent.toml", {to_json(named)}}, {"acceptance.toml", {to_json(acceptance)}}}};
  return engine::plan_task(context, {.harness = policies::Harness::from(folder, "the " + name),
                                     .policy = policy,
                                     .input = input,
                                     .labels = {"errand=" + name},  // `stats` skips such tasks.
                                     .is_disposable = true,
                                     .is_unapproved = true,
                                     .prints_answer = false,
                                     .quiet = true});
}

}  // namespace stockade::lab
