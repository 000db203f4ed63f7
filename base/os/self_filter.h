#pragma once

#include <string_view>
#include <vector>

#include "base/os/syscalls.h"

namespace stockade {

// Installs a seccomp filter on this process for the rest of its life. The filter allows the system
// calls in `calls`, a list that is separated by spaces, and whatever `rules` allow. Any other call
// fails with EPERM.
void restrict_own_syscalls(std::string_view calls, const std::vector<SyscallRule>& rules);

}  // namespace stockade
