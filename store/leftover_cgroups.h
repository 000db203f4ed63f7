#pragma once

#include <string>
#include <vector>

#include "store/store.h"

// Cgroups that could not be removed when their task ended, because something else had put a
// process or a cgroup in them. They are listed apart from the task, whose record can then be
// closed.
namespace stockade::store {

// Lists those of `directories` that exist. If the list cannot be written, they are left for good.
void note_leftover_cgroups(const Store& store, const std::vector<std::string>& directories);

// The part of a sweep that needs no supervisor: removes the listed cgroups that have become empty.
// Returns whether a task's supervisor has died, so that protocol::run_sweep has work to do.
bool needs_sweep(const std::string& state);

}  // namespace stockade::store
