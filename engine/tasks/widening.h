#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "policies/choice.h"

namespace stockade::engine {

// More for a live task, until its run ends. Each entry is as its flag of `run` takes it.
struct WidenRequest {
  std::string task;
  std::vector<std::string> allow;
  std::vector<std::string> read;
  std::vector<std::string> publish;
  std::string by;  // For the journal.

  policies::PolicyChoice as_policy() const;
};

// Returns once the task has each grant, and answers the open questions that they cover. Throws at
// the first that it cannot have. What the policy denies, or was revoked, cannot be granted.
void widen_task(const Context& context, const WidenRequest& request);

}  // namespace stockade::engine
