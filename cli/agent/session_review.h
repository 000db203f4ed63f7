#pragma once

#include "engine/context.h"
#include "store/result.h"

namespace stockade::cli {

// After an agent's session: says what it cost, what it reached and what it changed, and asks at the
// terminal whether to apply, see the diff, keep or discard.
void review_session(const engine::Context& context, const store::Result& result);

}  // namespace stockade::cli
