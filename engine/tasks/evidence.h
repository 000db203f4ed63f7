#pragma once

#include "base/os/fd.h"
#include "cli/invocation.h"

namespace stockade::engine {

// The file of --output, opened as the caller; by default, stdout.
Fd open_output(const cli::Invocation& invocation, const Context& context);
Fd open_output(const std::string& path, const Caller& caller);

}  // namespace stockade::engine
