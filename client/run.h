#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/context.h"
#include "client/invocation.h"
#include "client/supervisor_link.h"
#include "common/error.h"

namespace stockade {

// The `run` command. Returns the exit code.
int run(const Invocation& invocation, const Context& context);

// Reports a `run` that never got as far as its policy.
int refuse_run(const Error& error, const std::optional<std::string>& result_file);

// Starts a supervisor and gives it a task. Its messages follow on the link.
SupervisorLink launch(const Context& context, const Policy& policy,
                      const std::vector<std::string>& command, const Stdio& stdio,
                      bool workspace_is_named);

}  // namespace stockade
