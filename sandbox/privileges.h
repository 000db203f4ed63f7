#pragma once

#include "sandbox/identity.h"

namespace stockade::sandbox {

// Joins a new session keyring, so that the task cannot use the caller's keys.
void join_new_keyring();

// Takes the task's ids. Capabilities in the new user namespace stay, for the set-up to use.
void become_task_user(const Identity& identity);

// Drops every capability for good, but the few that root inside needs to install packages. Sets
// no_new_privs, and makes this process undumpable. Reads it all back.
void drop_privileges(const Identity& identity, bool nested);

}  // namespace stockade::sandbox
