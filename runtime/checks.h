#pragma once

#include "base/value.h"

namespace stockade::runtime {

// Runs one of a harness's checks, in that check's own sandbox. It prints why it fails, and returns
// the exit code.
int run_check(const Value& settings);

}  // namespace stockade::runtime
