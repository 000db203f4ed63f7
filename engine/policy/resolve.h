#pragma once

#include <vector>

#include "base/error.h"
#include "cli/invocation.h"
#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

// Reads the files with the caller's rights. With no file and no `base`, the shipped default is the
// base.
policies::Policy resolve_policy(const cli::PolicyChoice& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base = {});

void report_invalid(const Error& error, bool as_json);
// Returns them as a list, and tells them unless it is to be quiet.
Value warn_of_lints(const policies::Policy& policy, const Caller& caller, bool quiet);

// One error for each granted path that is not there, placed where the path was written.
std::vector<Error> missing_paths(const policies::Policy& policy, const Caller& caller);

}  // namespace stockade::engine
