#pragma once

#include <vector>

#include "base/os/process.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The main function of an exec reaper, the parent of one `exec` command. It adopts the command's
// orphans, so that it can kill all its descendants when the supervisor says so. If the command ends
// first, the descendants are left to the task. Returns an exit code.
int run_exec_reaper(const Plan& plan, Fd socket);

// Starts an exec reaper as another user, which init has no privilege left to do. The returned
// process joins the task's cgroups and namespaces from outside, drops its privileges as init did,
// and is the reaper's parent. `cgroup` is a v2 directory, or -1.
Process enter_as_other_user(const Plan& plan, int init_pidfd, int cgroup,
                            const std::vector<Fd>& cgroup_tasks, Fd socket);

}  // namespace stockade::sandbox
