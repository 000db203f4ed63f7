#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

// The files that files.private names.
struct PrivatePaths {
  std::set<std::string> inside;  // Every path by which the task can reach one.
  HiddenPaths on_host;
  std::vector<std::string> unmatched_patterns;
};

// Finds what files.private matches now, through any grant and by any link. A child does the walk.
PrivatePaths find_private_paths(const policies::FilePolicy& policy, const Grants& grants,
                                const HiddenPaths& hidden, const Caller& caller);

}  // namespace stockade::supervisor
