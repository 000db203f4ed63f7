#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/value.h"

// Reads JSON that another program wrote, in which any member may be missing, null or of an
// unexpected type. Value's own accessors throw for a wrong type. These return null, "", 0 or no
// items instead, and do the same if `table` is not an object.
namespace stockade {

const Value& field_in(const Value& table, std::string_view key);
std::string text_in(const Value& table, std::string_view key);
uint64_t count_in(const Value& table, std::string_view key);  // A negative number counts as 0.
const Value::Array& items_in(const Value& table, std::string_view key);

}  // namespace stockade
