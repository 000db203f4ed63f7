#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "engine/audit/trail.h"
#include "policies/policy.h"

namespace stockade::engine {

// A policy in the making. It begins as all that some runs had, and each step takes away from it.
struct PolicyDraft {
  const std::deque<Trail>& trails;
  const Caller& caller;
  policies::Policy policy;
  std::string volumes;                         // The directory that holds them.
  std::map<std::string, std::string> reasons;  // By the key's name.

  // Those of every run.
  std::vector<const Finding*> findings(Finding::Kind kind) const;
};

void narrow_files(PolicyDraft& draft);
void narrow_network(PolicyDraft& draft);
void narrow_limits(PolicyDraft& draft);

}  // namespace stockade::engine
