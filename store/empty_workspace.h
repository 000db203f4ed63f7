#pragma once

#include <unistd.h>

#include <string>

namespace stockade::store {

// Returns the path of an empty directory, which is the lower layer of a task that names no
// workspace. The directory is made in /var/tmp on first use, because every caller must be able to
// open it.
std::string empty_workspace();
// Returns whether a process of `owner` made the directory at `path` with empty_workspace().
bool is_empty_workspace(const std::string& path, uid_t owner = getuid());

}  // namespace stockade::store
