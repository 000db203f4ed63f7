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

// Removes those that will go now, and waits for none. It costs one lookup if none is listed.
void remove_leftover_cgroups(const std::string& state);

}  // namespace stockade::store
