#pragma once

#include "engine/context.h"
#include "protocol/command_line.h"

namespace stockade::lab {

// A command of stockade-lab. It turns the command line into typed options, does the work, prints
// its report, and returns the exit code. Its options and help are in cli/commands/lab.cc.
using Command = int(const protocol::CommandLine&, const engine::Context&);

Command schema_command, catalog_command;
Command set_command, add_command, remove_command;
Command describe_command;  // init --describe
Command eval_command, compare_command, stats_command;
Command propose_command, proposals_command, research_command;

}  // namespace stockade::lab
