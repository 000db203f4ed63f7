#pragma once

#include <optional>
#include <string>

#include "engine/workspace/apply_plan.h"

namespace stockade::engine {

// Plans a new branch in the host's repository at the task's HEAD, with the LFS objects and the
// submodules' commits that it may name. Returns nothing if the host's HEAD has that commit already.
// A commit that is held back is a conflict.
std::optional<ApplyPlan> plan_branch(const Review& review, const std::string& branch);

}  // namespace stockade::engine
