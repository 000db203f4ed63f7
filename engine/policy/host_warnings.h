#pragma once

#include <vector>

#include "base/error.h"

namespace stockade::engine {

// The settings of this host that weaken a promise, each with its cure.
std::vector<Error> host_warnings();

}  // namespace stockade::engine
