#pragma once

#include "base/os/caller.h"
#include "engine/run/host_findings.h"
#include "policies/policy.h"

namespace stockade::engine {

// Adds to `found` the grants and scripts that let a task run each of files.programs that is on the
// caller's PATH. Throws if a link that a task may have planted leads to one.
void add_programs(HostFindings& found, const policies::Policy& policy, const Caller& caller);

}  // namespace stockade::engine
