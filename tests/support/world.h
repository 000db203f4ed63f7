#pragma once

#include <string>
#include <vector>

namespace stockade::test {

// Where the tests run: mount, PID and network namespaces of their own, and cgroups of their own.
// Every process and cgroup in sight is therefore theirs, and no packet can leave.
struct World {
  std::string programs;  // The build directory.
  std::string sources;
  std::string scratch;
  std::vector<std::string> cgroups;  // Under which tasks' cgroups appear.
  bool is_root = true;
  bool is_privileged = true;  // Supervisors are root, as they also are through the launcher.
  std::string launcher;       // Its socket, if the tests' tasks start through one.
  std::string stores;         // Where it keeps theirs.
  bool has_budgets = true;
  bool has_own_disk = false;  // The scratch directory may be filled.

  std::string stockade() const { return programs + "/stockade"; }
  std::string probe() const { return programs + "/tests/probe"; }
};

const World& world();

// An ordinary user with no entry in /etc/passwd.
inline constexpr unsigned kTestUser = 54321;

}  // namespace stockade::test
