#pragma once

#include <string>

#include "base/value.h"

namespace stockade::lab {

// Returns an HTML page that plots the report's `versions`, and its `comparison` if there is one.
std::string plot_page(const std::string& title, const Value& report);

}  // namespace stockade::lab
