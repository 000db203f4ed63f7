#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

namespace stockade {

inline constexpr size_t kMaxDocumentDepth = 64;

// Strict JSON: UTF-8, no repeated key, bounded depth. Errors are placed at "NAME:LINE".
Value parse_json(std::string_view text, std::string_view name);
// The same, but a whole number that is too long for 64 bits comes as its digits, and not rounded.
Value parse_json_keeping_digits(std::string_view text, std::string_view name);

// Always valid JSON. A member whose text is not UTF-8 gets replacement characters, and its exact
// bytes in a sibling named KEY_base64.
std::string to_json(const Value& value);
std::string to_indented_json(const Value& value);
// The member as it was before to_json(): text, or a list of it.
Value exact(const Value& table, const std::string& key);

// JSON whose strings hold any bytes, as arguments and paths do. For Stockade's own processes.
Value parse_byte_json(std::string_view text);
std::string to_byte_json(const Value& value);

}  // namespace stockade
