#pragma once

#include <optional>

#include "common/harness_protocol.h"
#include "common/requests.h"
#include "policies/policy.h"
#include "policies/watched_calls.h"
#include "sandbox/plan.h"

// From a policy to what the sandbox takes.
namespace stockade {

// Without an image, which has accounts of its own.
Account account_for(const Policy& policy, const Caller& caller);

Plan make_plan(const Policy& policy, const Account& account,
               std::optional<uint32_t> first_leased_id, mode_t umask, Watching watching);

// `workspace` is its path inside; empty if the task has none.
Command make_command(const Policy& policy, const RunRequest& request, const Plan& plan,
                     const std::string& workspace);

}  // namespace stockade
