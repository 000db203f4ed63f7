#include "store/leftover_cgroups.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::store {
namespace {

constexpr const char* kLeftoverCgroups = "leftover-cgroups";

// Returns true if the cgroup has gone, or if `path` is not a cgroup.
bool try_removing_cgroup(const std::string& path) {
  const Fd directory = open_if_present(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!directory) return true;
  struct statfs status{};
  check(fstatfs(directory.get(), &status), "look at {}", path);
  if (status.f_type != CGROUP_SUPER_MAGIC && status.f_type != CGROUP2_SUPER_MAGIC) return true;
  unlinkat(directory.get(), "task", AT_REMOVEDIR);  // An ordinary user's task has this child.
  return rmdir(path.c_str()) == 0;
}

void remove_leftover_cgroups(const std::string& state) {
  if (access(join_path(state, kLeftoverCgroups).c_str(), F_OK) < 0) return;
  const Fd list = Store(state).directory(kLeftoverCgroups);
  for (const std::string& name : list_directory(list.get())) {
    try {
      if (try_removing_cgroup(read_link(list.get(), name))) remove_tree(list.get(), name);
    } catch (const Error&) {
      continue;  // Another command has just removed the entry.
    }
  }
}

}  // namespace

void note_leftover_cgroups(const Store& store, const std::vector<std::string>& directories) {
  for (const std::string& path : directories) {
    if (access(path.c_str(), F_OK) < 0) continue;
    try {
      const Fd list = store.directory(kLeftoverCgroups);
      std::ignore = symlinkat(path.c_str(), list.get(), sha256_hex(path).c_str());
    } catch (const Error&) {
      return;  // The disk is full, and closing the task's record matters more.
    }
  }
}

bool needs_sweep(const std::string& state) {
  remove_leftover_cgroups(state);
  return !Store::abandoned_claims(state).empty();
}

}  // namespace stockade::store
