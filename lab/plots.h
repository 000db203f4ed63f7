#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// A page with plots of a report's `versions`, and of its `comparison` if it has one.
std::string page_of(const std::string& title, const Value& report);

}  // namespace stockade::lab
