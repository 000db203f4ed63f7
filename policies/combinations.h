#pragma once

#include "policies/policy.h"

// Checks of keys that are each valid alone, but do not go together. Both throw.
namespace stockade::policies {

// Refuses a combination under which the sandbox could not keep its promises, or start a command.
void check_combination(const ProcessPolicy& process, const FilePolicy& files);
// Refuses a process.user that only an image could have, if there is no image.
void check_user(const ProcessPolicy& process, const FilePolicy& files);

}  // namespace stockade::policies
