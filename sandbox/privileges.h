#pragma once

#include "sandbox/identity.h"

namespace stockade::sandbox {

// Leaves the caller's session keyring behind.
void join_new_keyring();

// Takes the task's ids. Capabilities in the new user namespace stay, for the set-up to use.
void become_task_user(const Identity& identity);

// Drops every capability for good, but the few that root inside needs to install packages. Sets
// no_new_privs, and makes this process undumpable. Reads it all back.
void drop_privileges(const Identity& identity, bool nested);

}  // namespace stockade::sandbox
