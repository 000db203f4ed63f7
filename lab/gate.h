#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// A difference between what two harnesses mean.
struct FieldChange {
  std::string field;  // As agent.settings.temperature; or files.PATH, for any other file.
  Value before;
  Value after;
};

// Decides what a proposal may make of a harness. It compares the two definitions as a run would
// read them, so no wording of a patch matters, and a key that it does not know of is frozen.
class Gate {
 public:
  // With `levers`, a field must be among them as well as mutable.
  explicit Gate(const policies::Harness& baseline, std::vector<std::string> levers = {});

  // Throws, naming a field, unless there are changes and all are allowed.
  std::vector<FieldChange> admit(const policies::Harness& candidate) const;

  // The fields that may change, with the values that they have.
  Value open_fields() const;

 private:
  const char* refusal_of(const std::string& field) const;  // Null if there is none.

  const policies::Harness& baseline_;
  std::vector<std::string> levers_;
  std::vector<std::string> mutable_;
  std::vector<std::string> frozen_;
};

}  // namespace stockade::lab
