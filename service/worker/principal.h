#pragma once

#include "engine/context.h"
#include "policies/config.h"
#include "protocol/service_jobs.h"

namespace stockade::service {

// Somebody that the service knows, as config.toml has them now.
struct Principal {
  policies::Allowance allowance;
  engine::Context context;  // Their files are opened with this caller's ids.

  // Throws a Rejection if the job's caller is there no more.
  static Principal of(const protocol::Job& job);

  const std::string& name() const { return allowance.name; }
};

// What the launcher is to know of the same callers.
protocol::CallerTable roster_of(const policies::Config& config,
                                const protocol::ServiceSpec& service_spec, bool is_root);

}  // namespace stockade::service
