#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "policies/harness/redactor.h"

namespace stockade::runtime {

// A harness's hooks, redaction and guardrails. They run inside the task, so they shape the agent's
// behaviour and are no part of its confinement.
class Guards {
 public:
  explicit Guards(const Value& agent);
  ~Guards();

  const policies::Redactor& redactor() const { return redactor_; }

  // Returns a request to the model after its hooks and then redaction.
  Value before_request(Value request) const;
  // Gives `subject` as JSON to each hook for `moment` in turn, and returns it. A hook replaces it
  // by printing another object. Throws if a hook fails.
  Value through_hooks(std::string_view moment, Value subject) const;
  // Returns the message of the first guardrail on `place` that `text` trips, if any does.
  std::optional<std::string> objection(std::string_view place, const std::string& text) const;

 private:
  const Value& agent_;
  policies::Redactor redactor_;
  std::vector<std::unique_ptr<re2::RE2>> patterns_;  // One for each guardrail. Null for a command.
};

}  // namespace stockade::runtime
