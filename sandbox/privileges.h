#pragma once

#include "sandbox/plan.h"

namespace stockade::sandbox {

// Joins a new session keyring, so that the task cannot use the caller's keys.
void join_new_keyring();

// Takes the task's ids. Capabilities in the new user namespace stay, for the set-up to use.
void become_task_user(const Identity& identity);

// Drops every capability for good, but those that root inside keeps. Sets no_new_privs, and makes
// this process undumpable. Reads it all back.
//
// With Plan::sudo there is no no_new_privs. This process then keeps what it needs to load a filter
// and to signal the task's root, and a command must call drop_starters_privileges().
void drop_privileges(const Plan& plan);
void drop_starters_privileges(const Plan& plan);

}  // namespace stockade::sandbox
