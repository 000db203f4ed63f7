#pragma once

#include <set>

#include "engine/workspace/review.h"

namespace stockade::engine {

// Returns the positions of the ignored items that only moved along with a folder that is not
// ignored: each deletion, and the addition of the same content. Holding them back would split the
// folder.
std::set<size_t> find_moved_ignored_files(const Review& review);

}  // namespace stockade::engine
