#pragma once

#include <vector>

#include "base/error.h"
#include "base/folder.h"
#include "base/os/caller.h"
#include "policies/policy.h"

// What is valid, but most likely not what its author meant.
namespace stockade::engine {

// Patterns to hide or keep private that begin with "/" as they would in a .gitignore.
std::vector<Error> slips_in_patterns(const policies::Policy& policy, const Caller& caller);
// In the files of a harness.
std::vector<Error> slips_in_folder(const Folder& folder);

void warn_of(const std::vector<Error>& slips);

}  // namespace stockade::engine
