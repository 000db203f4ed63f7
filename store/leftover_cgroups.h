#pragma once

#include <string>
#include <vector>

#include "store/store.h"

// A list of the cgroups that could not be removed when their task ended, because something else had
// put a process or a cgroup in them. The list is kept apart from the tasks, so that a task's record
// can be closed regardless.
namespace stockade::store {

// Adds to the list each of `directories` that still exists. If the list cannot be written, those
// cgroups are never removed.
void note_leftover_cgroups(const Store& store, const std::vector<std::string>& directories);

// The part of a sweep that needs no supervisor: removes the listed cgroups that have become empty.
// Returns whether a task's supervisor has died, so that protocol::run_sweep has work to do.
bool needs_sweep(const std::string& state);

}  // namespace stockade::store
