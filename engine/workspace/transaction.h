#pragma once

#include <string>
#include <vector>

#include "engine/workspace/access.h"
#include "engine/workspace/apply_plan.h"

namespace stockade::engine {

// Writes a plan to the host, whole or not at all, and keeps what it replaces for an undo. An apply
// that is killed can be run again: before the first write, the task holds all the bytes and records
// by digest what each path may contain.
//
// Hold the workspace's lock from before the review is made. Returns a conflict if the host changed
// meanwhile. `branch` is set for an apply that only makes that branch.
std::vector<Conflict> apply_to_host(const Review& review, const ApplyPlan& plan,
                                    const store::TaskRecord& record, AccessCopier& copier,
                                    const std::string& branch = {});

}  // namespace stockade::engine
