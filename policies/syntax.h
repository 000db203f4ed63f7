#pragma once

#include <string>
#include <string_view>

#include "common/value.h"

namespace stockade {

inline constexpr size_t kMaxDefinitionSize = size_t{1} << 20;

// Parses a file that a user wrote: JSON if it is named so or begins with "{", else TOML.
Value parse_definition(std::string_view text, const std::string& name);

}  // namespace stockade
