#pragma once

#include <string>
#include <vector>

#include "cli/commands/tables.h"

// Commands that need large libraries are carried out by programs of their own, so that starting a
// task does not load those libraries.
namespace stockade::cli {

// Each replaces this process with that program, which carries out the command.
Action hand_over_to_image;  // stockade-image
Action hand_over_to_lab;    // stockade-lab

// The main function of stockade-image: recovers the invocation from the program's arguments, calls
// `action`, and reports a failure as `stockade` would. Returns the exit code.
int run_handed_over(const std::vector<std::string>& arguments, Action& action);

}  // namespace stockade::cli
