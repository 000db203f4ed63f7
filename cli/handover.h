#pragma once

#include "cli/commands/tables.h"

namespace stockade::cli::command {

// These replace the process with stockade-image or stockade-lab.
Action image, lab;

}  // namespace stockade::cli::command
