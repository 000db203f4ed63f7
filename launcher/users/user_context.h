#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace stockade::launcher {

// What the processes that serve one admitted user share.
struct UserContext {
  uid_t uid;
  std::string socket;     // The launcher's.
  std::string directory;  // Only root can enter it. It has stores/NAME for each of the user's.
  std::string cgroup_parent;
  uint32_t most_tasks;
  uint64_t most_bytes;    // In all the stores.
  std::string admission;  // The file by which `stockade setup` admits the user, if that is how.

  std::string cgroup_name() const { return "user-" + std::to_string(uid) + ".stockade"; }
  std::string stores() const { return directory + "/stores"; }
  // Is there once the user is over most_bytes. Holds what they had when their tasks were ended.
  std::string disk_mark() const { return directory + "/over-ceiling"; }
};

}  // namespace stockade::launcher
