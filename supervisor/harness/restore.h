#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"

namespace stockade::supervisor {

// Makes what the patterns match in `to` the same as in `from`, and touches nothing that is so
// already. It follows no link. `writer` is whose ids it writes with.
void mirror(int from, int to, const std::vector<std::string>& patterns, const Caller& writer);

}  // namespace stockade::supervisor
