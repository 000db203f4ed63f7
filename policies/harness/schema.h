#pragma once

#include <memory>
#include <string>

#include "base/value.h"

namespace stockade::policies {

// A JSON Schema of draft 7, whose patterns are RE2's.
class Schema {
 public:
  // Throws if it is none, or has a keyword that would be passed over.
  explicit Schema(const Value& document);
  Schema(Schema&&) noexcept;
  ~Schema();

  // What is wrong with the value; empty if nothing is.
  std::string objection_to(const Value& value) const;
  std::string objection_to_text(const std::string& json) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade::policies
