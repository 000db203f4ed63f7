#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

namespace stockade::policies {

// Returns TOML that parses to `wanted`, and keeps the order and spelling of `text` wherever they
// still fit. No comment is lost. A `text` that is JSON gives JSON. `name` is the file's, for
// errors.
std::string rewritten_toml(std::string_view text, const Value& wanted, const std::string& name);

}  // namespace stockade::policies
