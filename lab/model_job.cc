#include "lab/model_job.h"

#include "base/folder.h"
#include "base/json.h"
#include "cli/invocation.h"
#include "engine/policy/resolve.h"
#include "policies/harness/harness.h"
#include "policies/keys.h"

namespace stockade::lab {

void ModelJob::grant(const char* key, std::string text) {
  flags.push_back({policies::find_key(key), std::move(text)});
}

engine::RunPlan ModelJob::plan(const cli::Invocation& invocation,
                               const engine::Context& context) const {
  Value named = agent;
  named.set("name", "stockade-" + name);
  const Folder folder{
      {{"agent.toml", {to_json(named)}}, {"acceptance.toml", {to_json(acceptance)}}}};
  cli::Invocation run{.options = {{"--input", {input}},
                                  {"--unapproved", {}},
                                  {"--disposable", {}},
                                  {"--label", {"errand=" + name}}},
                      .policy = {.flags = flags},
                      .json = true,
                      .quiet = true};
  for (const auto& [flag, key] :
       {std::pair("--cost", "limits.cost"), std::pair("--confinement", "confinement")}) {
    if (invocation.has(flag))
      run.policy.flags.push_back({policies::find_key(key), *invocation.value(flag)});
  }
  if (engine::resolve_policy(invocation.policy, context.caller).confinement ==
      policies::Confinement::kAuto)
    run.policy.flags.push_back({policies::find_key("confinement"), "auto"});
  return engine::plan_run_of(policies::Harness::from(folder, "the " + name), "", run, context);
}

}  // namespace stockade::lab
