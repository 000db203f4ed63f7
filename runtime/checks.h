#pragma once

#include "base/value.h"

namespace stockade::runtime {

// Runs one of a harness's checks, inside the sandbox made for it. Prints why the check failed, with
// secrets redacted, and returns the exit code.
int run_check(const Value& settings);

}  // namespace stockade::runtime
