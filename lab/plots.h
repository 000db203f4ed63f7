#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// A page with plots of a report's `versions`, and of its `comparison` if it has one.
std::string plot_page(const std::string& title, const Value& report);

}  // namespace stockade::lab
