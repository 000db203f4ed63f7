#pragma once

#include "base/os/channel.h"
#include "sandbox/plan.h"
#include "sandbox/terminal.h"

namespace stockade::sandbox {

// Turns a child of init into the command, or tells the supervisor why not and returns the exit
// code. `pipes` are for those of stdin, stdout and stderr that are not the terminal.
int become_command(const Plan& plan, const protocol::Command& command, const std::vector<Fd>& pipes,
                   const Terminal& terminal, Channel& supervisor);

}  // namespace stockade::sandbox
