#pragma once

#include "cli/invocation.h"

// The commands. Each returns its exit code; what one throws is misuse.
namespace stockade::command {

using Action = int(const Invocation&, const Context&);

Action run, fork, resume, exec;
Action ps, show, logs, wait, attach, cancel;
Action cp, checkpoint;
Action diff, apply;
Action rm, gc, volumes;
Action audit, learn, report;
Action verify, export_record, public_key;
Action requests, grant, deny, revoke;
Action init, approve, approvals, send;
Action serve, token, mcp;
Action image;  // And pack.
Action lab;    // All that build, measure and improve harnesses.
Action validate, digest, why, doctor;

}  // namespace stockade::command
