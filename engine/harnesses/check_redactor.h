#pragma once

#include "store/result.h"

namespace stockade::engine {

// Shows of a harness's checks only what its agent is told.
class CheckRedactor {
 public:
  // As a task's definition has it.
  explicit CheckRedactor(const Value& harness) : checks_(harness["acceptance"]["checks"]) {}

  store::Result over_result(store::Result result) const;
  Value over_event(Value event) const;  // Of the journal.

 private:
  store::CheckResult over_check(store::CheckResult check) const;

  Value checks_;
};

}  // namespace stockade::engine
