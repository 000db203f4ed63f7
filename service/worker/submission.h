#pragma once

#include "base/value.h"
#include "engine/run/run_plan.h"
#include "policies/harness/harness.h"
#include "service/worker/principal.h"

// Turns the body of POST /v1/tasks into a plan, within what the caller is allowed.
namespace stockade::service {

// Returns the request with the digest of its harness's approved revision, so that a later approval
// cannot change what a queued task runs. Throws kConflict if no revision is approved, or if the
// request names another.
Value pinned(Value request, const Principal& principal);

// Throws kForbidden if the request goes beyond what the caller or its harness may have. A request
// is planned twice: to refuse it at once, and again at its start, when the caller may have less.
engine::RunPlan plan_request(const Value& request, const Principal& principal,
                             const protocol::ServiceSpec& service);

// Throws kForbidden unless the caller could itself have all that the harness asks for.
void check_allowed(const policies::Harness& harness, const Principal& principal);

}  // namespace stockade::service
