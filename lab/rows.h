#pragma once

#include <functional>
#include <string>

#include "base/value.h"

namespace stockade::lab {

inline constexpr size_t kLongestRow = 4 << 20;

// Calls `take` with each row of a JSON Lines or CSV file, as an object with its line() set. Keys
// are in lower case, and a CSV's empty cells are left out. Errors are placed at "NAME:LINE".
void for_each_row(int file, const std::string& name, const std::function<void(const Value&)>& take);

}  // namespace stockade::lab
