#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "store/files/host_tree.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// The files that files.private names.
struct PrivatePaths {
  std::set<std::string> inside;  // Every path by which the task can reach one.
  HiddenPaths on_host;           // Those that the task sees on the live host.
  HiddenPaths in_bases;          // Those that it sees in a frozen base, by their paths on the host.
  std::vector<std::string> unmatched_patterns;
};

// Finds what files.private matches, through any grant and by any link: on the host now, and in the
// `frozen` bases. What was `known` to earlier runs stays private. A child does the walk.
PrivatePaths find_private_paths(const policies::FilePolicy& policy, const Grants& grants,
                                const HiddenPaths& hidden, const Caller& caller,
                                const store::HostTree& frozen, const HiddenPaths& known);

}  // namespace stockade::supervisor
