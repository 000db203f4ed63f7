#pragma once

#include <functional>
#include <string>

#include "base/value.h"

namespace stockade::lab {

inline constexpr size_t kLongestRow = 4 << 20;

// Calls `take` with each row of a file of JSON Lines or CSV, as an object that knows its line.
// Names are in lower case, and a CSV's empty cells are left out.
void for_each_row(int file, const std::string& name, const std::function<void(const Value&)>& take);

}  // namespace stockade::lab
