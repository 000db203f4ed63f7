#pragma once

#include "engine/workspace/apply_history.h"
#include "engine/workspace/apply_plan.h"
#include "engine/workspace/workspace_writer.h"

namespace stockade::engine {

// Adds to `kept` all that the plan replaces on the host, and what a later merge needs of what it
// writes. With `keeps_sources`, that includes the task's own versions, since the task will go on
// from them and no layer has them.
void keep_replaced_content(const Review& review, const ApplyPlan& plan, AccessCopier& copier,
                           bool keeps_sources, ApplyHistory::Writer& kept);

}  // namespace stockade::engine
