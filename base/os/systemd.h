#pragma once

#include <sys/types.h>

#include <string>

namespace stockade {

// A scope unit whose cgroup systemd delegates, and removes once it has no process.
struct SystemdScope {
  std::string name;   // Ends in ".scope".
  std::string slice;  // If empty, the manager chooses.
};

// Whether the host has pure cgroup v2, and a manager that this user may ask for a scope.
bool has_systemd_scopes();

// Has the manager move a process to a new scope: the system's for root, and otherwise the user's.
// Returns false if the manager declines, as it does if the scope exists.
bool move_to_scope(pid_t pid, const SystemdScope& scope);

}  // namespace stockade
