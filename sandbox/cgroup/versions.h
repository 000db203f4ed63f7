#pragma once

#include <map>
#include <memory>
#include <string>

#include "sandbox/cgroup/cgroup.h"

// The two implementations of Cgroup, between which Cgroup::locate() chooses.
namespace stockade::sandbox {

// Where this process is in one hierarchy.
struct Hierarchy {
  std::string mount_point;
  std::string own;
};

// By controller; the v2 tree is under "".
using Hierarchies = std::map<std::string, Hierarchy>;

// `own_cgroups` is the text of /proc/self/cgroup.
Hierarchies find_hierarchies(std::string_view own_cgroups, const MountTable& mounts);

// Returns the v2 cgroup beneath which the request's cgroups go. Throws if there is none.
std::string find_parent(const Cgroup::Request& request, const Hierarchy& tree);
// Enables a controller for the children of `parent`. Returns false if the kernel refuses, as it
// does while `parent` holds a process.
bool enable_controller(const std::string& parent, const std::string& controller);

std::unique_ptr<Cgroup> locate_v1(const Cgroup::Request& request, const Hierarchies& hierarchies);
std::unique_ptr<Cgroup> locate_v2(const Cgroup::Request& request, const Hierarchy& tree);

}  // namespace stockade::sandbox
