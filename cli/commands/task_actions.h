#pragma once

#include "cli/commands/tables.h"
#include "cli/handover.h"

namespace stockade::engine::command {
cli::Action cancel, checkpoint, cp, deny, export_record, gc, grant, ps, public_key, requests,
    revoke, rm, show, verify, volumes;
}
namespace stockade::cli::command {
cli::Action attach, logs, wait;
}
namespace stockade::cli::command {
using namespace engine::command;
}
