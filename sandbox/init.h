#pragma once

#include "base/os/channel.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The main function of the task's PID 1, which begins in new user, PID and UTS namespaces. It
// builds the rest of the sandbox, starts the command, and reaps orphans. It returns an exit code
// when the command ends or the supervisor goes. The kernel then kills every other process of the
// task.
int run_init(const Plan& plan, Channel& supervisor);

}  // namespace stockade::sandbox
