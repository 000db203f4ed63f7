#pragma once

#include "engine/workspace/apply.h"

namespace stockade::engine {

// Applies a task that has just ended. A verdict is about one tree. So if the task passed its checks
// and the host has moved since it began, the checks run again on the merged tree, and nothing is
// written unless they pass.
ApplyResult apply_with_verdict(const Context& context, const std::string& id);

}  // namespace stockade::engine
