#pragma once

#include <string>

#include "sandbox/mount.h"

namespace stockade::sandbox {

// Mounts at `target` in the root of a task that is running, whose mount namespace this process has
// entered. The task may be changing the path meanwhile, so no link is followed.
void attach_in_running_root(const Mount& mount, const std::string& target);

}  // namespace stockade::sandbox
