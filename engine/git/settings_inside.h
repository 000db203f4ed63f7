#pragma once

#include "base/os/caller.h"
#include "engine/run/host_findings.h"
#include "policies/policy.h"

namespace stockade::engine {

// For process.git_author: adds to `found` the system's and the caller's git settings, as git would
// use them in the workspace, with the caller's own ignore rules and attributes. They become the
// task's system settings, so a repository's own still win. Only settings that are known to hold no
// credential pass, and a filter or driver only if the task has its program.
void add_git_settings(HostFindings& found, const policies::FilePolicy& files, const Caller& caller);

}  // namespace stockade::engine
