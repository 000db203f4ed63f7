#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

// Reads and writes the TOML and JSON of policies, harnesses and config.toml.
namespace stockade::policies {

inline constexpr size_t kMaxDefinitionSize = size_t{1} << 20;

// Returns `text` without any byte order mark. Throws unless the text is UTF-8.
std::string_view plain_text(std::string_view text, const std::string& name);

// Parses a file that a user wrote. The file is JSON if `name` ends in ".json" or the text begins
// with "{", and otherwise TOML. An error begins with "NAME:LINE".
Value parse_definition(std::string_view text, const std::string& name);

// Returns the TOML that stands to the right of "key =". A long list has one item to a line.
std::string to_toml(const Value& value);

}  // namespace stockade::policies
