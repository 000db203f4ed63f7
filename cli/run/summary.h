#pragma once

#include <string>

#include "engine/context.h"
#include "policies/policy.h"
#include "store/result.h"

namespace stockade::cli {

// Returns advice for a task that could not find its command, from where that command is on the
// host.
std::string cure_for_missing_command(const std::string& command, const policies::Policy& policy,
                                     const Caller& caller);

// As JSON, with where its journal and its control socket are.
Value with_directory(const store::Result& task, const engine::Context& context);

// Writes on stderr what the exit code does not say: warnings, checks, denials, and why the task
// ended. With `quiet`, it writes only errors.
void summarise(const store::Result& result, bool quiet);

}  // namespace stockade::cli
