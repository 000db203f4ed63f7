#pragma once

#include <set>
#include <string>

#include "engine/workspace/change_set.h"

namespace stockade::engine {

// Returns the files and links that the host has added to one root, or removed from it, since the
// base. It reads no file, and leaves out git's data and what is ignored, hidden or unreadable.
std::set<std::string> added_or_removed_on_host(const ChangeSet& changes, size_t root);

}  // namespace stockade::engine
