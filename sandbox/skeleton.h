#pragma once

#include "sandbox/plan.h"

namespace stockade {

inline constexpr const char* kHostName = "stockade";

// What hidden paths are covered with, relative to the new root.
inline constexpr const char* kEmptyDirectory = "var/empty";
inline constexpr const char* kUnreadableFile = "run/hidden";

// Fills an empty root with what every task has. The host's root must still be in view, and this
// process must have the task's ids: it then shows nothing that those ids could not reach.
void build_skeleton(int root, const Plan& plan);

}  // namespace stockade
