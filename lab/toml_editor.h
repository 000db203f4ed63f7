#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// A file that means `wanted`, with the comments, order and spelling of `text` wherever they still
// fit. No comment is lost. `name` is for errors.
std::string rewritten_toml(std::string_view text, const Value& wanted, const std::string& name);

}  // namespace stockade::lab
