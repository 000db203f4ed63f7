#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "policies/policy.h"

namespace stockade::engine {

// Where the workspace's repository and its submodules have the refs that applies keep. Those are
// none of a task's business.
struct KeptRefs {
  std::vector<std::string> directories;                          // Of loose refs.
  std::map<std::string, std::vector<std::string>> in_reftables;  // Names, by git directory.

  static KeptRefs find(const policies::FilePolicy& files, const Caller& caller);
};

}  // namespace stockade::engine
