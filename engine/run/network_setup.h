#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "base/os/caller.h"
#include "policies/config.h"
#include "policies/policy.h"
#include "protocol/service_jobs.h"

namespace stockade::engine {

// It names the provider that may have been meant.
Error undefined_provider(const std::string& name, const policies::Config& config);

// Looks up what the policy names, and refuses what is not defined or not cleared. It reads no
// secret.
policies::Wiring wire(const policies::Policy& policy, const policies::Config& config);

// All that wire() reads; and with that, all that Secrets may read for one caller of the service.
protocol::Sources sources_of_wiring(const policies::Config& config);
protocol::Sources sources_of_secrets(const policies::Config& config,
                                     const policies::Allowance& allowance);

struct Secrets {
  std::map<std::string, std::string> by_name;
  std::vector<std::string> files;  // That they were read from.

  static Secrets fetch(const policies::Wiring& wiring, const policies::Config& config,
                       const Caller& caller);
  void add_proxy(const policies::Config& config);
  // Throws if `text`, which the task or its record would get, holds one.
  void keep_out_of(std::string_view text, const std::string& place) const;
  Fd sealed() const;
};

}  // namespace stockade::engine
