#pragma once

#include <optional>

#include "policies/watched_calls.h"
#include "protocol/control.h"
#include "protocol/harness.h"
#include "protocol/launch_spec.h"
#include "sandbox/plan.h"

// From orders to what the sandbox takes.
namespace stockade::supervisor {

// Without an image, which has accounts of its own.
Account account_for(const protocol::LaunchSpec& spec, const Caller& caller);

sandbox::Plan make_plan(const protocol::LaunchSpec& spec, const Account& account,
                        std::optional<uint32_t> first_leased_id, mode_t umask,
                        policies::Watching watching);

// `workspace` is its path inside; empty if the task has none.
protocol::Command make_command(const protocol::LaunchSpec& spec,
                               const protocol::RunRequest& request, const sandbox::Plan& plan,
                               const std::string& workspace);

}  // namespace stockade::supervisor
