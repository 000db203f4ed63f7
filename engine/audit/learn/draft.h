#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "engine/audit/trail.h"
#include "policies/policy.h"

namespace stockade::engine {

// A policy that is being learned. It begins as everything that some runs were granted, and each
// function below takes away what they did not use.
struct PolicyDraft {
  const std::deque<Trail>& trails;
  const Caller& caller;
  policies::Policy policy;
  std::string volumes;                         // The directory that holds the volumes.
  std::map<std::string, std::string> reasons;  // A comment for each key, by the key's name.

  // Returns the findings of that kind, from every trail.
  std::vector<const Finding*> findings(Finding::Kind kind) const;
};

// Narrows each granted path to the part that was used.
void narrow_files(PolicyDraft& draft);
// Keeps only the hosts, ports, providers and credentials that were used.
void narrow_network(PolicyDraft& draft);
// Sets each limit from the most that any run used, with room to spare. No limit is raised.
void narrow_limits(PolicyDraft& draft);

}  // namespace stockade::engine
