#pragma once

#include "client/run_plan.h"
#include "client/service/callers.h"
#include "client/service/desk.h"
#include "policies/harness/harness.h"

namespace stockade::service {

// What holds for every task of one service.
struct Terms {
  PolicyChoice policy;  // Of its command line.
  // For `stockade mcp`: the workspace is the working directory, and tasks end with the service.
  bool is_personal = false;
};

// Names its harness by the approved digest. Throws a Rejection if there is none, or it is not the
// one that the request expects.
Value pinned(Value request, const Principal& principal);

// Throws a Rejection if the request goes beyond what the caller or its harness may have.
RunPlan plan_request(const Value& request, const Principal& principal, const Terms& terms);

// Throws a Rejection unless the caller could itself have all that the harness asks for.
void check_allowed(const Harness& harness, const Principal& principal);

// Starts a queued task unless that has been done, and returns when it has ended.
void see_through(const std::string& id, const Desk& desk, Callers& callers, const Terms& terms);

}  // namespace stockade::service
