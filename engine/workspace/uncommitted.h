#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/workspace/conflicts.h"
#include "engine/workspace/review.h"

namespace stockade::engine {

// Returns a conflict for each chosen change in one of these working trees that the task's commit
// lacks. An apply that leaves the tree alone cannot bring those.
std::vector<Conflict> find_uncommitted(const Review& review, const std::set<std::string>& trees);

}  // namespace stockade::engine
