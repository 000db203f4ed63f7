#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "policies/harness/harness.h"

namespace stockade::lab {

// One difference between the definitions of two harnesses.
struct FieldChange {
  std::string field;  // Such as agent.settings.temperature, or files.PATH for any other file.
  Value before;
  Value after;
};

// Decides which changes a proposal may make to a harness. The gate compares the two definitions as
// a run would read them, so the wording of a patch does not matter. A key that it does not know is
// frozen.
class Gate {
 public:
  // If `levers` are given, a field may change only if it is among them as well as mutable. Throws
  // if `levers` or the harness's own lists name an unknown field. `baseline` must outlive the gate.
  explicit Gate(const policies::Harness& baseline, std::vector<std::string> levers = {});

  // Returns the candidate's changes. Throws if there are none, or if one is not allowed.
  std::vector<FieldChange> admit(const policies::Harness& candidate) const;

  // Returns the fields that may change, with their present values.
  Value open_fields() const;

 private:
  // Returns why the field may not change, or null if it may.
  const char* refusal_of(const std::string& field) const;

  const policies::Harness& baseline_;
  std::vector<std::string> levers_;
  std::vector<std::string> mutable_;
  std::vector<std::string> frozen_;
};

}  // namespace stockade::lab
