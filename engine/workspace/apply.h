#pragma once

#include "engine/workspace/review.h"

namespace stockade::engine {

// Applies all that an ended task changed, less what is held back, and says so on stderr. False if
// there were conflicts.
bool apply_after_run(const Context& context, const std::string& id, bool quiet);

}  // namespace stockade::engine
