#include "sandbox/cgroup/shared.h"

#include <unistd.h>

#include <ranges>

#include "base/os/tree.h"
#include "base/path.h"
#include "sandbox/cgroup/versions.h"

namespace stockade::sandbox {
namespace {

void set_number(const std::string& cgroup, const char* file, int64_t number) {
  write_setting(AT_FDCWD, join_path(cgroup, file), std::to_string(number));
}

// The limit with swap may never be below the limit without.
void limit_v1_memory(const std::string& cgroup, int64_t bytes) {
  constexpr const char* kWithSwap = "memory.memsw.limit_in_bytes";
  const bool counts_swap = status_at(AT_FDCWD, join_path(cgroup, kWithSwap)).has_value();
  if (counts_swap) set_number(cgroup, kWithSwap, -1);
  set_number(cgroup, "memory.limit_in_bytes", bytes);
  if (counts_swap) set_number(cgroup, kWithSwap, bytes);
}

}  // namespace

SharedCgroup::SharedCgroup(const Request& request, pid_t pid) {
  const auto memory = static_cast<int64_t>(request.memory);
  const auto processes = static_cast<int64_t>(request.processes);
  const Hierarchies found =
      find_hierarchies(read_file(AT_FDCWD, "/proc/self/cgroup"), read_mount_table());
  if (found.contains("memory") && found.contains("pids")) {
    limit_v1_memory(make(found.at("memory").own, request.name), memory);
    set_number(make(found.at("pids").own, request.name), "pids.max", processes);
    for (const std::string& directory : directories_) set_number(directory, "cgroup.procs", pid);
    return;
  }
  if (!found.contains(""))
    throw Error("no cgroup file system is mounted", "mount cgroup2 on /sys/fs/cgroup");
  const std::string parent = request.v2_parent.empty()
                                 ? find_parent({.privileged = true}, found.at(""))
                                 : request.v2_parent;
  parent_for_tasks_ = make(parent, request.name);
  // First, since a cgroup that holds a process cannot give controllers to its children.
  set_number(make(parent_for_tasks_, "supervisors"), "cgroup.procs", pid);
  for (const std::string& directory : {parent, parent_for_tasks_}) {
    for (const char* controller : {"memory", "pids", "cpu"})
      enable_controller(directory, controller);
  }
  set_number(parent_for_tasks_, "memory.max", memory);
  set_number(parent_for_tasks_, "pids.max", processes);
  if (status_at(AT_FDCWD, parent_for_tasks_ + "/memory.swap.max"))
    set_number(parent_for_tasks_, "memory.swap.max", 0);
}

// Idle processes end by themselves once the one that was moved here has gone.
SharedCgroup::~SharedCgroup() {
  int tries = 50;
  for (const std::string& directory : std::views::reverse(directories_)) {
    while (rmdir(directory.c_str()) < 0 && errno == EBUSY && --tries > 0) usleep(5000);
  }
}

std::string SharedCgroup::make(const std::string& parent, const std::string& name) {
  make_directories(join_path(parent, name), 0755);
  return directories_.emplace_back(join_path(parent, name));
}

}  // namespace stockade::sandbox
