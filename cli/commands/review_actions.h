#pragma once

#include "cli/commands/tables.h"
#include "cli/handover.h"

namespace stockade::engine::command {
cli::Action apply, audit, diff, learn, report;
}
namespace stockade::cli::command {
using namespace engine::command;
}
