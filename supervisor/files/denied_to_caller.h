#pragma once

#include <optional>

#include "base/error.h"
#include "base/os/caller.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Returns the refusal if a grant holds another user's file that gives the caller less than it gives
// others, as mode 0705 does to its group. A task that changed its ids would get the others' rights.
// Directories of the caller's own are not searched. Call it as root.
std::optional<Error> denial_of_caller(const Grant& grant, const Caller& caller);

}  // namespace stockade::supervisor
