#pragma once

#include "sandbox/plan.h"

namespace stockade::sandbox {

inline constexpr const char* kHostName = "stockade";

// The task's own account.
std::string passwd_line(const Plan& plan);
std::string group_line(const Plan& plan);

// For each of these the host's root must still be in view, and this process must have the task's
// ids: it then shows nothing that those ids could not reach.

// Fills an empty root with the host's system directories, and an /etc.
void build_system(int root, const Plan& plan);
void build_dev(int dev);
void add_kernel_views(int root);  // /proc and /sys.

}  // namespace stockade::sandbox
