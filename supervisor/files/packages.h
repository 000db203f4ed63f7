#pragma once

#include <set>
#include <string>

#include "base/hidden_paths.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// Adds a read-only grant for each of `names` in /opt that everyone may read. It leaves out one that
// the policy grants itself, one that holds the caller's home and, without privilege, one that the
// caller owns, in which the task could read private files. Call it with the caller's ids.
void add_packages(Grants& grants, const std::set<std::string>& names, const Caller& caller,
                  bool privileged);

// The files of a package in which credentials are usually kept, relative to the package.
HiddenPaths credential_stores_in(const Grant& package);

}  // namespace stockade::supervisor
