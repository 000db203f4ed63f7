#pragma once

#include <string>

#include "base/value.h"

namespace stockade::engine {

// Reads one YAML document, with its aliases and "<<" merges resolved. A plain scalar that is null,
// true, false or a decimal integer has that type, and any other is text as it was written. Throws
// at a repeated key, a tag, or more than 200,000 values. An error begins with "NAME:LINE".
Value parse_yaml(const std::string& text, const std::string& name);

}  // namespace stockade::engine
