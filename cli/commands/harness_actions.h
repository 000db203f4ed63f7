#pragma once

#include "cli/commands/tables.h"
#include "cli/handover.h"

namespace stockade::engine::command {
cli::Action approvals, approve, init, send;
}
namespace stockade::cli::command {
using namespace engine::command;
}
