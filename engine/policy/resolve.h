#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "base/os/caller.h"
#include "policies/choice.h"
#include "policies/policy.h"

namespace stockade::engine {

// Returns `base` with the choice laid over it. With no file and no `base`, the shipped default is
// the base. Files are read with the caller's ids. Throws if the result is not a valid policy.
policies::Policy resolve_policy(const policies::PolicyChoice& choice, const Caller& caller,
                                const std::optional<policies::Policy>& base = {});

// Returns an error for each granted path that does not exist, which names where it was written.
std::vector<Error> missing_paths(const policies::Policy& policy, const Caller& caller);

}  // namespace stockade::engine
