#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace stockade::cli {

// Reports a command line that could not be parsed. Returns the exit code.
int refuse_run(const Error& error, const std::optional<std::string>& result_file);

}  // namespace stockade::cli
