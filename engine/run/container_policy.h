#pragma once

#include <functional>
#include <string>

#include "engine/context.h"
#include "policies/choice.h"
#include "policies/policy.h"

namespace stockade::engine {

// Returns the policy of a build's step or a group's member: the caller's choice over `limits`, with
// `sudo`, no workspace and none of the caller's variables unasked. Its image is still to be set.
policies::Policy container_policy(const Context& context, const policies::PolicyChoice& choice,
                                  const policies::Limits& limits);

// Returns a test of whether a real path is kept from tasks: by the policy, or as Stockade's own.
std::function<bool(const std::string&)> hidden_path_test(const Context& context,
                                                         const policies::FilePolicy& files);

// Takes away every way to a host outside.
void remove_outside_access(policies::Policy& policy);

}  // namespace stockade::engine
