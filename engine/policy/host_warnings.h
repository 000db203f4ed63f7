#pragma once

#include <vector>

#include "base/error.h"

namespace stockade::engine {

// Returns the kernel settings of this host that weaken the sandbox, each with its cure.
std::vector<Error> host_warnings();

}  // namespace stockade::engine
