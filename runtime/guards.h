#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policies/harness/redactor.h"

namespace stockade::runtime {

// What a harness puts between the model and the rest: hooks, then redaction, and guardrails. They
// run inside the task, so they shape its behaviour and are no part of its confinement.
class Guards {
 public:
  explicit Guards(const Value& agent);
  ~Guards();

  const policies::Redactor& redactor() const { return redactor_; }

  Value before_request(Value request) const;
  // Each hook of that moment is given `subject` as JSON, and may print another. Throws if one
  // fails.
  Value through_hooks(std::string_view moment, Value subject) const;
  // The message of the first guardrail that the text trips.
  std::optional<std::string> objection(std::string_view place, const std::string& text) const;

 private:
  const Value& agent_;
  policies::Redactor redactor_;
  std::vector<std::unique_ptr<re2::RE2>> patterns_;  // One for each guardrail.
};

}  // namespace stockade::runtime
