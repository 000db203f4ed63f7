#pragma once

#include <string>

#include "base/os/file_access.h"

namespace stockade::store {

// Returns the path of an empty directory, which is the lower layer of a task that names no
// workspace. The directory is made in /var/tmp on first use, because every caller must be able to
// open it.
std::string empty_workspace();
// Returns whether empty_workspace() made the directory at `path`.
bool is_empty_workspace(const std::string& path, const FileAccess& access = FileAccess::direct());

}  // namespace stockade::store
