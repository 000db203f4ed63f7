#pragma once

#include <vector>

#include "base/os/process.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The life of the parent of one `exec`. It adopts the command's orphans, so that it can kill the
// whole tree if the supervisor says so. If the command ends first, they are left to the task.
int run_exec_reaper(const Plan& plan, Fd socket);

// Init has no privilege left to start a command as another user. This joins the task's cgroups
// and namespaces from outside, drops privileges as init did, and starts a shepherd.
Process enter_as_other_user(const Plan& plan, int init_pidfd, int cgroup,
                            const std::vector<Fd>& cgroup_tasks, Fd socket);

}  // namespace stockade::sandbox
