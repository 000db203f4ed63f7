#pragma once

#include <string>

#include "base/value.h"
#include "protocol/control.h"

namespace stockade::supervisor {

// Returns the fields of the journal's "environment" event: what a run depends on that its policy
// does not say, such as the kernel, the commit and the lock files. `workspace` may be empty.
Object describe_environment(const protocol::RunRequest& request, const std::string& workspace);

}  // namespace stockade::supervisor
