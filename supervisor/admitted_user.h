#pragma once

#include <sys/types.h>

#include <string>

#include "base/os/fd.h"
#include "policies/policy.h"
#include "protocol/control.h"
#include "store/result.h"

// What a supervisor does only for a user whom the launcher has admitted.
namespace stockade::supervisor {

// Counts a task toward its user's ceiling until the result is closed. Throws kBusy at the ceiling.
Fd take_slot(const protocol::AdmittedUser& user);

// Gives a sandbox's first process what it would have inherited from the user's own.
void pass_on_limits(const protocol::AdmittedUser& user, pid_t init);

// Returns why the launcher would stop the user's tasks now, or "".
std::string reason_to_stop(const protocol::AdmittedUser& user);

// Corrects the cure where a task ran short before it had reached its own limit.
void blame_ceilings(const policies::Limits& limits, store::Result& result);

}  // namespace stockade::supervisor
