#pragma once

#include <string>

#include "base/os/caller.h"
#include "engine/context.h"
#include "policies/policy.h"
#include "store/result.h"

namespace stockade::cli {

// Returns advice for a task that could not find its command, from where that command is on the
// host.
std::string cure_for_missing_command(const std::string& command, const policies::Policy& policy,
                                     const Caller& caller);

// Writes on stderr what the exit code does not say: warnings, checks, denials, and why the task
// ended. With `quiet`, it writes only errors.
void summarise(const store::Result& result, bool quiet);

// Says so if the task ran git in a workspace that is only a folder of its repository.
void tell_if_git_was_missed(const engine::Context& context, const store::Result& result);

// Names the cure if a task that failed may have met a limit of running rootless. `has_one_id` is
// set if the task has an image, and its user has not run setup.
void tell_of_rootless_limits(const engine::Context& context, const store::Result& result,
                             bool has_one_id);

}  // namespace stockade::cli
