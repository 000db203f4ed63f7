#pragma once

#include <string>

#include "base/os/file_access.h"

namespace stockade::store {

// The lower layer of a task that names no workspace. Every caller must be able to open it, so it
// cannot be in the state directory.
std::string empty_workspace();
bool is_empty_workspace(const std::string& path, const FileAccess& access = FileAccess::direct());

}  // namespace stockade::store
