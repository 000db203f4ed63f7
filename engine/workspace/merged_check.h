#pragma once

#include "engine/workspace/apply.h"
#include "store/result.h"

namespace stockade::engine {

struct VerdictApply {
  ApplyResult apply;
  // The task's result. Its status is verify_failed if the merged tree did not pass the checks.
  store::Result result;

  Value to_value() const;  // The result, with "applied" and "conflicts".
};

// Applies a task that has just ended. A verdict is about one tree. So if the task passed its checks
// and the host has moved since it began, the checks run again on the merged tree, and nothing is
// written unless they pass.
VerdictApply apply_with_verdict(const Context& context, const store::Result& ended);

}  // namespace stockade::engine
