#pragma once

#include <memory>
#include <string>

#include "base/value.h"

namespace stockade::policies {

// Validates values against a JSON Schema of draft 7. Patterns have RE2's syntax.
class Schema {
 public:
  // Throws if `document` is not a schema, or has a keyword that would not be enforced.
  explicit Schema(const Value& document);
  Schema(Schema&&) noexcept;
  ~Schema();

  // Both return what is wrong with the value, or "" if the value is valid.
  std::string first_violation(const Value& value) const;
  std::string first_violation_text(const std::string& json) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::policies
