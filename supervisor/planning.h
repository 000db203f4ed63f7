#pragma once

#include <optional>

#include "policies/watched_calls.h"
#include "protocol/control.h"
#include "protocol/harness.h"
#include "protocol/launch_spec.h"
#include "sandbox/plan.h"

// Turns a launch spec into what sandbox/ takes. These functions make no change to the host.
namespace stockade::supervisor {

// Returns the task's user, for a task with no image. An image has accounts of its own.
Account account_for(const protocol::LaunchSpec& spec, const Caller& caller);

sandbox::Plan make_plan(const protocol::LaunchSpec& spec, const protocol::RunRequest& request,
                        const Account& account, std::optional<uint32_t> first_leased_id,
                        mode_t umask, policies::Watching watching);

// `workspace` is the workspace's path inside, or empty if the task has no workspace.
protocol::Command make_command(const protocol::LaunchSpec& spec,
                               const protocol::RunRequest& request, const sandbox::Plan& plan,
                               const std::string& workspace);

}  // namespace stockade::supervisor
