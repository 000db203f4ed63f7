#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/hidden_paths.h"
#include "supervisor/files/grants.h"

namespace stockade::supervisor {

struct PrivatePaths {
  std::set<std::string> inside;  // Every name that the task has for one.
  HiddenPaths on_host;
  std::vector<std::string> unmatched_patterns;
};

// What files.private matches now, through any grant and by any link.
PrivatePaths find_private_paths(const policies::FilePolicy& policy, const Grants& grants,
                                const HiddenPaths& hidden, const Caller& caller);

}  // namespace stockade::supervisor
