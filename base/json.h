#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

// Reads and writes JSON as Values.
namespace stockade {

inline constexpr size_t kMaxDocumentDepth = 64;

// Parses strict JSON: UTF-8, no repeated key, and at most kMaxDocumentDepth levels. An error begins
// with "NAME:LINE".
Value parse_json(std::string_view text, std::string_view name);
// Like parse_json(), but an integer that does not fit 64 bits becomes a string of its digits
// instead of being rounded.
Value parse_json_keeping_digits(std::string_view text, std::string_view name);

// Like parse_json(), but takes comments and trailing commas, as many programs' settings have.
Value parse_lenient_json(std::string_view text, std::string_view name);

// Both always return valid JSON. If a member's text is not UTF-8, it is written with replacement
// characters, and its exact bytes go in another member named KEY_base64.
std::string to_json(const Value& value);
std::string to_indented_json(const Value& value);
// Returns a member of parsed JSON with the exact bytes that to_json() was given. The member is a
// string or a list of strings.
Value exact(const Value& table, const std::string& key);

// Read and write a JSON dialect whose strings may hold any bytes, as arguments and paths do. Only
// Stockade's own programs can read it.
Value parse_byte_json(std::string_view text);
std::string to_byte_json(const Value& value);

}  // namespace stockade
