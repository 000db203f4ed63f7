#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace stockade::lab {

// Returns a JSON Schema for each file that users write, under a name such as "agent".
const Value& schemas();

// Returns the schema of a place in a harness's document. It is an empty table if the place is
// unknown, or takes any value.
const Value& schema_at(const std::vector<std::string>& steps);

// lab/descriptions.toml, parsed and as text.
const Value& descriptions();
extern const std::string_view kDescriptions;

}  // namespace stockade::lab
