#pragma once

#include <string_view>

namespace stockade::service {

extern const std::string_view kApiText;
extern const std::string_view kConsoleScript;

}  // namespace stockade::service
