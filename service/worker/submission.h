#pragma once

#include "engine/run/run_plan.h"
#include "policies/harness/harness.h"
#include "service/worker/principal.h"
#include "store/queue_store.h"

namespace stockade::service {

// Names its harness by the approved digest. Throws a Rejection if there is none, or it is not the
// one that the request expects.
Value pinned(Value request, const Principal& principal);

// Throws a Rejection if the request goes beyond what the caller or its harness may have.
engine::RunPlan plan_request(const Value& request, const Principal& principal,
                             const protocol::ServiceSpec& service_spec);

// Throws a Rejection unless the caller could itself have all that the harness asks for.
void check_allowed(const policies::Harness& harness, const Principal& principal);

// Starts a queued task unless that has been done, and returns when it has ended.
void see_through(const protocol::Job& job);

}  // namespace stockade::service
