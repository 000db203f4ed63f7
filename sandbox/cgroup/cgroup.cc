#include "sandbox/cgroup/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "sandbox/cgroup/directory.h"
#include "sandbox/cgroup/versions.h"

namespace stockade {
namespace {

bool mounts_controller(const MountEntry& mount, std::string_view controller) {
  if (controller.empty()) return mount.type == "cgroup2";
  return mount.type == "cgroup" && std::ranges::count(split(mount.options, ','), controller) > 0;
}

void remove_when_empty(const std::string& directory) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (rmdir(directory.c_str()) < 0 && errno != ENOENT) {
    if (errno != EBUSY || std::chrono::steady_clock::now() > deadline) {
      throw Error::from_errno(errno, format("remove the cgroup {}", directory));
    }
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

Hierarchies find_hierarchies(std::string_view own_cgroups, const MountTable& mounts) {
  Hierarchies hierarchies;
  for (std::string_view line : split(own_cgroups, '\n')) {  // ID:CONTROLLERS:PATH
    line.remove_prefix(line.find(':') + 1);
    const std::string_view path = line.substr(line.find(':') + 1);
    std::vector<std::string_view> controllers = split(line.substr(0, line.find(':')), ',');
    if (controllers.empty()) controllers.emplace_back();
    for (const std::string_view controller : controllers) {
      for (const MountEntry& mount : mounts) {
        if (!mounts_controller(mount, controller)) continue;
        const std::optional<std::string> rest = path_within(path, mount.root);
        if (rest && !rest->starts_with("..") && mount_holding(mounts, mount.point) == &mount) {
          hierarchies.emplace(controller, Hierarchy{mount.point, join_path(mount.point, *rest)});
        }
      }
    }
  }
  return hierarchies;
}

std::unique_ptr<Cgroup> Cgroup::locate(const Request& request, const MountTable& mounts) {
  const Hierarchies found = find_hierarchies(read_file(AT_FDCWD, "/proc/self/cgroup"), mounts);
  if (found.contains("memory")) return locate_v1(request, found);
  if (found.contains("")) return locate_v2(request, found.at(""));
  throw Error("no cgroup file system is mounted", "mount cgroup2 on /sys/fs/cgroup");
}

void remove_abandoned_cgroup(const std::string& directory, const std::string& task_id) {
  const std::string name = base_name(directory);
  if (name != cgroup_name(task_id) && name != cgroup_name(kCheckPrefix + task_id))
    return;  // A line that was cut short.
  remove_when_empty(join_path(directory, kLeafName));
  remove_when_empty(directory);
}

}  // namespace stockade
