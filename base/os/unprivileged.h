#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/caller.h"

namespace stockade {

// Returns what `job` returns. It is for parsing bytes that the caller controls.
//
// If this process is root and the caller is not, a child runs the job. The child has the caller's
// ids for good, no capability, limited memory, and only the descriptors in `kept`. The job's errors
// are thrown again here, and a result of more than `limit` bytes is an error too. In any other case
// the job is simply called.
std::string run_unprivileged(const Caller& caller, std::vector<int> kept, size_t limit,
                             const std::function<std::string()>& job);

}  // namespace stockade
