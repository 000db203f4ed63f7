#pragma once

#include <fmt/core.h>

#include <string>

namespace stockade {

// Does the work of format(). fmt has no static library, so its body is compiled once, here.
std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

// Like fmt::format. The compiler checks the pattern against the arguments.
template <typename... Args>
std::string format(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

}  // namespace stockade
