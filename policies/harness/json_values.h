#pragma once

#include <string>

#include "base/value.h"

// JSON's values as JSON Schema compares them, in which 1 and 1.0 are one number.
namespace stockade::policies {

bool is_number(const Value& value);
long double exact_number(const Value& number);  // It holds every 64-bit integer.
// Decides on the numbers as they are written in decimal, so that 0.3 is a multiple of 0.1.
bool is_multiple(const Value& number, const Value& positive_divisor);
// Returns a text that two values share only if they are equal. The order of keys does not matter.
std::string comparable_text(const Value& value);

}  // namespace stockade::policies
