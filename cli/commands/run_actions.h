#pragma once

#include "cli/commands/tables.h"
#include "cli/handover.h"

namespace stockade::cli::command {
cli::Action exec, fork, resume, run;
}
