#pragma once

#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

// Returns the URLs that "npm", "pip" or "go" downloads from when no setting names others, or
// nothing if the caller lacks that tool. The tool itself is asked, once for each version of it. A
// program that a task with this policy could have written is never run.
std::vector<std::string> default_registries_of(const std::string& tool, const Context& context,
                                               const policies::Policy& policy);

}  // namespace stockade::engine
