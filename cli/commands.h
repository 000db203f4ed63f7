#pragma once

#include "cli/invocation.h"

// The commands. Each returns its exit code; what one throws is misuse.
namespace stockade::engine::command {

using Action = int(const cli::Invocation&, const Context&);
Action apply, approvals, approve, audit, cancel, checkpoint, cp, deny, diff, digest, doctor,
    export_record, gc, grant, init, learn, ps, public_key, report, requests, revoke, rm, send, show,
    validate, verify, volumes, why;

}  // namespace stockade::engine::command

namespace stockade::cli::command {

using namespace engine::command;
Action attach, exec, fork, image, lab, logs, mcp, resume, run, serve, token, wait;

}  // namespace stockade::cli::command
