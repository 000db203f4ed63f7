#pragma once

#include "base/os/fd.h"
#include "cli/invocation.h"
#include "engine/context.h"

namespace stockade::cli {

// Opens the file that --output names, with the caller's ids. With no --output, or "-", it is
// stdout.
Fd open_output_option(const Invocation& invocation, const engine::Context& context);

}  // namespace stockade::cli
