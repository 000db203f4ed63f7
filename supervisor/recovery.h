#pragma once

#include <string>
#include <vector>

namespace stockade::supervisor {

// Cleans up after each task whose supervisor died, marks it lost, and seals its journal as
// incomplete. Returns what could not be done.
std::vector<std::string> recover_abandoned_tasks(const std::string& state);

}  // namespace stockade::supervisor
