#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/value.h"
#include "policies/policy.h"

namespace stockade::engine {

// What a policy comes to on this host beyond what it says: where its programs and toolchains are,
// and which files hold secrets. Findings are no part of the digest, which is the same on every
// host. Each member but the last adds to the policy's field of the same name.
struct HostFindings {
  std::set<policies::PathGrant> read;
  std::set<policies::PathGrant> read_if_present;
  std::set<policies::PathGrant> caches;
  std::set<std::string> hide;
  std::set<std::string> expose;
  std::map<std::string, std::string> create;
  std::map<std::string, std::string> env;
  std::vector<std::string> service_endpoints;  // Where a service listens. The task is denied them.

  // A created file or a variable replaces the policy's own of the same name.
  void add_to(policies::Policy& policy) const;
  // The form in the task's record, which is that of a policy document.
  Value to_value() const;
};

}  // namespace stockade::engine
