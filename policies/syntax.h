#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

namespace stockade::policies {

inline constexpr size_t kMaxDefinitionSize = size_t{1} << 20;

// Without a byte order mark. Throws unless it is UTF-8.
std::string_view plain_text(std::string_view text, const std::string& name);

// Parses a file that a user wrote: JSON if it is named so or begins with "{", else TOML.
Value parse_definition(std::string_view text, const std::string& name);

// What stands to the right of a key. A long list has an item to a line.
std::string to_toml(const Value& value);

}  // namespace stockade::policies
