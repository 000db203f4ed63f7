#pragma once

#include <string_view>
#include "base/os/syscalls.h"

namespace stockade {

// Leaves this process only `calls`, which spaces set apart, and what `rules` allow. Any other
// fails.
void keep_to_calls(std::string_view calls, const std::vector<SyscallRule>& rules);

}  // namespace stockade
