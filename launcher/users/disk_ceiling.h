#pragma once

#include "launcher/users/user_context.h"

// Keeps what one user has stored near a ceiling. It is measured from time to time, so the user can
// pass it by what their tasks write meanwhile.
namespace stockade::launcher {

// Runs until it is killed. While the user is over the ceiling, it ends their live tasks.
[[noreturn]] void watch_disk(const UserContext& user);

// Throws if the user has more than `share` times the ceiling. It measures only if the watch has
// found them over the ceiling.
void check_disk(const UserContext& user, double share);

}  // namespace stockade::launcher
