#pragma once

#include "base/os/channel.h"
#include "sandbox/plan.h"
#include "sandbox/terminal.h"

namespace stockade::sandbox {

// Runs in a child of init or of an exec reaper. Applies Landlock and the seccomp filter, sends
// from_init::Started, and executes the command. On failure it tells the supervisor why, and returns
// an exit code. `pipes` are for those of stdin, stdout and stderr that are not the terminal.
int become_command(const Plan& plan, const protocol::Command& command, const std::vector<Fd>& pipes,
                   const Terminal& terminal, Channel& supervisor);

}  // namespace stockade::sandbox
