#pragma once

#include <string>

#include "base/value.h"
#include "engine/context.h"
#include "policies/choice.h"
#include "policies/network/access.h"
#include "policies/policy.h"

// Says what a policy makes of a host, a URL, a path or a system call. Nothing is run or dialled,
// and no name is resolved.
namespace stockade::engine {

// Asks whether a policy allows a host, a URL, a path or a system call.
struct ExplainRequest {
  policies::PolicyChoice policy;
  // A word with no slash is a system call if one has that name, a path if the caller has that
  // file, and otherwise a host.
  std::string target;
  std::string method = "GET";  // Of a request to a URL, in either case.
};

// The policy's decision on the target, and what kind of thing the target was taken for.
struct Explanation {
  std::string kind;  // "host", "url", "path" or "syscall".
  policies::Decision decision;
  std::string note;  // A condition on the decision. May be empty.
  std::string target;

  Value to_value() const;
};

// Throws if the policy is invalid, or the target could mean more than one thing.
Explanation explain_target(const Context& context, const ExplainRequest& request);

// The part of explain_target() for a path, which is written as the task would name it.
Explanation explain_path(const policies::Policy& policy, const Context& context,
                         const std::string& path);

}  // namespace stockade::engine
