#pragma once

#include <string>

#include "engine/context.h"
#include "policies/policy.h"
#include "store/result.h"

namespace stockade::cli {

// Why the task could not find or execute its command, when the caller's own shell may well have.
std::string cure_for_missing_command(const std::string& command, const policies::Policy& policy,
                                     const Caller& caller);

// As JSON, with where its journal and its control socket are.
Value with_directory(const store::Result& task, const engine::Context& context);

// Tells the caller what a plain exit code would not. With `quiet`, only errors.
void summarise(const store::Result& result, bool quiet);

}  // namespace stockade::cli
