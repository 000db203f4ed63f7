#pragma once

#include "base/os/caller.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Throws if a grant holds another user's file that gives the caller less than it gives others, as
// mode 0705 does to its group. A task that changed its ids would get the others' rights.
// Directories of the caller's own are not searched. Call it as root.
void refuse_if_caller_is_denied(const Grant& grant, const Caller& caller);

}  // namespace stockade::supervisor
