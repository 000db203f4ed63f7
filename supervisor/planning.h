#pragma once

#include <optional>

#include "policies/watched_calls.h"
#include "protocol/control.h"
#include "protocol/harness.h"
#include "protocol/launch_spec.h"
#include "sandbox/plan.h"

// From orders to what the sandbox takes.
namespace stockade {

// Without an image, which has accounts of its own.
Account account_for(const Orders& orders, const Caller& caller);

Plan make_plan(const Orders& orders, const Account& account,
               std::optional<uint32_t> first_leased_id, mode_t umask, Watching watching);

// `workspace` is its path inside; empty if the task has none.
Command make_command(const Orders& orders, const RunRequest& request, const Plan& plan,
                     const std::string& workspace);

}  // namespace stockade
