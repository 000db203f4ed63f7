#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

// Where the workspace's repositories have the refs that applies keep. Those are none of a task's
// business.
struct KeptRefs {
  std::vector<std::string> directories;  // Of loose refs, which a copy is to leave out.
  std::map<std::string, std::vector<std::string>> repositories;  // As FilePolicy::kept_refs.

  static KeptRefs find(const policies::FilePolicy& files, const Context& context);
};

}  // namespace stockade::engine
