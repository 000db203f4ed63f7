#pragma once

#include "engine/workspace/access.h"
#include "engine/workspace/apply_plan.h"

namespace stockade::engine {

// Writes a review's chosen changes to the host, whole or not at all. An error, Ctrl-C or a
// concurrent edit on the host undoes what was written. An apply that is killed can be run again:
// before the first write, the task holds all the bytes and records by digest what each path may
// contain.
//
// Returns the plan that it followed. If that has conflicts, nothing is written.
ApplyPlan apply_to_host(const Review& review, Merging merging, const store::TaskRecord& record,
                        AccessCopier& copier);

}  // namespace stockade::engine
