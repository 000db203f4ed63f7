#pragma once

#include <functional>

#include "cli/invocation.h"
#include "engine/context.h"
#include "engine/run/exec.h"
#include "engine/run/run_plan.h"

// Starts a program in a sandbox and stands in for it until it ends. Each function reports the
// result as --result, --json and --quiet ask, and returns the exit code. It calls `make_request`
// itself, so that a mistake in the options is reported as a result too.
namespace stockade::cli {

// For run, fork and resume. It also acts on --digest and --apply.
int run_task(const Invocation& invocation, const engine::Context& context,
             const std::function<engine::StartRequest()>& make_request);

// The same, for a plan. With `is_session`, the task must be detached and have a terminal. It gets
// the caller's terminal until it ends or the caller detaches, and the caller then reviews it.
int run_plan(const Invocation& invocation, const engine::Context& context,
             const std::function<engine::RunPlan()>& make_plan, bool is_session);

// For exec. It also acts on --tty, and fills in the request's `stdio`.
int run_exec(const Invocation& invocation, const engine::Context& context,
             const std::function<engine::ExecRequest()>& make_request);

}  // namespace stockade::cli
