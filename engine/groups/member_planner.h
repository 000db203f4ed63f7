#pragma once

#include "engine/groups/group_plan.h"
#include "engine/groups/requested_paths.h"

namespace stockade::engine {

// Adds a member to `plan` for each service of its project, and a refusal for each request that the
// caller has not granted. Takes from GroupPlan::shared the ports and volumes that only permit.
void plan_members(const Context& context, const UpRequest& request, const RequestedPaths& paths,
                  GroupPlan& plan);

}  // namespace stockade::engine
