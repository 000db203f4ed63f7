#pragma once

#include "store/result.h"

namespace stockade {

// Shows of a harness's checks only what its agent is told.
class Veil {
 public:
  // As a task's definition has it.
  explicit Veil(const Value& harness) : checks_(harness["acceptance"]["checks"]) {}

  Result over_result(Result result) const;
  Value over_event(Value event) const;  // Of the journal.

 private:
  CheckResult over_check(CheckResult check) const;

  Value checks_;
};

}  // namespace stockade
