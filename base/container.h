#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/address.h"

namespace stockade {

// The members of a group have addresses in this /24.
inline constexpr uint32_t kGroupNetwork = 0xac1eff00;  // 172.30.255.0

inline bool is_in_group_network(const Address& address) {
  return address.is_v4() && (address.last_four() & ~0xffU) == kGroupNetwork;
}

// A volume whose name begins with this is as Docker's: its files have the ids that they have
// inside, and when it is made it gets what the image has at its place.
inline constexpr std::string_view kContainerVolumePrefix = "stockade.";

// What a step of a build or a member of a group has beyond its policy. None of it is a right over
// the host. Such a task has the umask 022, and nothing is added to its image's accounts.
struct Container {
  struct Tmpfs {
    uint64_t bytes = 0;  // 0 leaves it to the task's memory limit.
    uint32_t mode = 01777;
    uint16_t uid = 0;
    uint16_t gid = 0;
  };

  std::string hostname;
  std::string hosts;         // More lines for /etc/hosts.
  uint32_t host_number = 0;  // Within kGroupNetwork. With 0 the task has no link.
  bool is_read_only = false;
  std::vector<int> dropped_capabilities;
  std::map<std::string, Tmpfs> tmpfs;  // By path inside.
  // What each grant must still lead to, by its path inside. Another member may have planted a link.
  std::map<std::string, std::string> real_sources;
  std::vector<std::string> read_only_volumes;  // By path inside.
  std::vector<uint32_t> groups;                // More supplementary groups.
};

}  // namespace stockade
