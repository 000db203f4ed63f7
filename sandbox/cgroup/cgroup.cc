#include "sandbox/cgroup/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/cgroup/directory.h"
#include "sandbox/cgroup/versions.h"

namespace stockade::sandbox {
namespace {

bool mounts_controller(const MountEntry& mount, std::string_view controller) {
  if (controller.empty()) return mount.type == "cgroup2";
  return mount.type == "cgroup" && std::ranges::count(split(mount.options, ','), controller) > 0;
}

bool holds_processes(const std::string& directory) {
  return std::ranges::any_of(
      std::array{directory, join_path(directory, kLeafName)}, [](const std::string& path) {
        return !read_if_present(AT_FDCWD, join_path(path, "cgroup.procs")).value_or("").empty();
      });
}

// Returns 0, or the errno.
int try_removal(const std::string& directory) {
  rmdir(join_path(directory, kLeafName).c_str());
  return rmdir(directory.c_str()) == 0 || errno == ENOENT ? 0 : errno;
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

bool is_cgroup_of(const std::string& directory, const std::string& task_id) {
  const std::string name = base_name(directory);
  return name.starts_with(cgroup_name(task_id)) ||
         name.starts_with(cgroup_name(kCheckPrefix + task_id));
}

std::vector<Error> remove_abandoned_cgroups(const std::vector<std::string>& directories) {
  using namespace std::chrono_literals;
  const auto began = std::chrono::steady_clock::now();
  std::vector<Error> failures;
  for (const std::string& directory : directories) {
    // A process that has almost gone is no longer listed, and keeps its cgroup busy for a moment.
    const auto may_still_go = [&] {
      return std::chrono::steady_clock::now() - began < (holds_processes(directory) ? 5s : 1s);
    };
    int error = try_removal(directory);
    for (; error == EBUSY && may_still_go(); error = try_removal(directory))
      std::this_thread::sleep_for(1ms);
    if (error != 0) failures.push_back(Error::from_errno(error, "remove the cgroup " + directory));
  }
  return failures;
}

}  // namespace stockade::sandbox
