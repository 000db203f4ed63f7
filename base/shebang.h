#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade {

// Returns an error that explains the fault if a script's "#!" line ends in CRLF. The kernel takes
// the CR for part of the interpreter's name, and reports only "not found". `start` holds the first
// bytes of the file.
std::optional<Error> crlf_fault(const std::string& name, std::string_view start);
// Does the same for the file at `path`. Returns nothing if the file cannot be read.
std::optional<Error> crlf_fault_at(const std::string& path);

}  // namespace stockade
