#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "policies/policy.h"

namespace stockade::policies {

// Returns the real paths of the host directories whose contents a task or a project's author may
// have chosen. They are the write grants, and the workspace or the project that the caller is in.
std::vector<std::string> untrusted_directories(const FilePolicy& policy, const Caller& caller);

}  // namespace stockade::policies
