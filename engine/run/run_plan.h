#pragma once

#include "cli/invocation.h"
#include "engine/tasks/tasks.h"
#include "policies/harness/harness.h"
#include "policies/policy.h"

namespace stockade::engine {

// What a command line of run, fork or resume asks for.
struct RunPlan {
  policies::Policy policy;
  protocol::RunRequest request;
  std::vector<Fd> files;  // A harness's, which go with the request.
  StillLayers origin;     // Of a fork or a resumed task, held until the new run has started.
};

RunPlan plan_run(const cli::Invocation& invocation, const Context& context,
                 protocol::Origin origin);
// The same for a harness that is in hand; see plan_harness().
RunPlan plan_run_of(const policies::Harness& harness, const std::string& path,
                    const cli::Invocation& invocation, const Context& context,
                    const std::string& vouched_by = {});

// Its command, checks, name, labels and key.
void take_run_options(protocol::RunRequest& request, const cli::Invocation& invocation);

}  // namespace stockade::engine
