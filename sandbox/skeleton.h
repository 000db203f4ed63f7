#pragma once

#include "sandbox/plan.h"

// The files and mounts that every sandbox's root has, whatever its policy grants.
namespace stockade::sandbox {

inline constexpr const char* kHostName = "stockade";

// The task's user, as a line of /etc/passwd and of /etc/group.
std::string passwd_line(const Plan& plan);
std::string group_line(const Plan& plan);

// Call the next three while the host's root is still in view, and with the task's ids, so that they
// show nothing that those ids could not reach.

// Fills an empty root with the host's system directories, and an /etc.
void build_system(int root, const Plan& plan);
void build_dev(int dev);
void add_kernel_views(int root);  // /proc and /sys.

}  // namespace stockade::sandbox
