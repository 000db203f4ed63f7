#pragma once

#include "base/value.h"
#include "policies/config.h"

namespace stockade::lab {

// Returns the tools, checks, providers, credentials and policies that a harness can name on this
// host, as a list under each of those keys.
Value catalog(const policies::Config& config);

}  // namespace stockade::lab
