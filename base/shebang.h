#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade {

// The kernel takes the CR of a "#!" line for part of a name, and all that is reported is "not
// found". `start` is a file's first bytes.
std::optional<Error> crlf_fault(const std::string& name, std::string_view start);
// Empty also if the file cannot be read.
std::optional<Error> crlf_fault_at(const std::string& path);

}  // namespace stockade
