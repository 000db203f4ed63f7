#pragma once

#include <chrono>
#include <string>

#include "runtime/chat.h"

namespace stockade {

Tool shell_tool();

// Runs a command with sh, and describes the outcome for a model: the output, less its middle if it
// is long, and how the command ended. What it starts in the background runs on, unless it times
// out.
std::string run_shell(const std::string& command, std::chrono::milliseconds patience);

}  // namespace stockade
