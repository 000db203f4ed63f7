#pragma once

#include "launcher/users/user_context.h"

// Keeps what one user has stored near a ceiling. It is measured from time to time, so the user can
// pass it by what their tasks write meanwhile.
namespace stockade::launcher {

// Runs until it is killed. While the user is over the ceiling, it ends their live tasks.
[[noreturn]] void watch_disk(const UserContext& user);

// Each throws if the user has stored too much, and measures only if the watch has found them over
// the ceiling. For records there is then a quarter of the ceiling more, so that work can be
// applied.
void check_room_for_tasks(const UserContext& user);
void check_room_for_records(const UserContext& user);

}  // namespace stockade::launcher
