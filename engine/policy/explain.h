#pragma once

#include <string>

#include "engine/context.h"
#include "policies/network/access.h"

namespace stockade::engine {

// What a policy makes of something, found without running, dialling or resolving anything.
struct Explanation {
  std::string kind;  // "host", "url", "path" or "syscall".
  policies::Decision decision;
  std::string note;
};

// `path` is as the task would name it.
Explanation explain_path(const policies::Policy& policy, const Context& context,
                         const std::string& path);

}  // namespace stockade::engine
