#pragma once

#include <memory>
#include <string>

#include "base/value.h"

namespace stockade::policies {

class SchemaGraph;

// Validates values against a JSON Schema: of draft 7, or of the draft that its $schema names, which
// may be 4, 6, 2019-09 or 2020-12. Patterns have RE2's syntax, and `format` is only an annotation.
// Debian's validators stop at draft 7, and misjudge its numbers.
class Schema {
 public:
  // Throws if `document` is not a schema, or has a keyword that would not be enforced.
  explicit Schema(const Value& document);

  // Both return what is wrong with the value, or "" if the value is valid.
  std::string first_violation(const Value& value) const;
  std::string first_violation_text(const std::string& json) const;

 private:
  std::shared_ptr<const SchemaGraph> graph_;
};

}  // namespace stockade::policies
