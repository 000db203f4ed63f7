#pragma once

#include "base/value.h"
#include "store/result.h"

namespace stockade::engine {

// Reduces a harness's checks to what its agent is told: each check's title, and its output only if
// it failed and gives feedback. This is for readers who must not learn the checks.
class CheckRedactor {
 public:
  explicit CheckRedactor(const Value& acceptance) : checks_(acceptance["checks"]) {}

  store::Result redact_result(store::Result result) const;
  Value redact_event(Value event) const;  // Takes an event of the journal.

 private:
  store::CheckResult redact_check(store::CheckResult check) const;

  Value checks_;
};

}  // namespace stockade::engine
