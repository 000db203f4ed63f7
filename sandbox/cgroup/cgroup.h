#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/fd.h"
#include "sandbox/cgroup/directory.h"
#include "sandbox/mount_table.h"

namespace stockade::sandbox {

// The limits that a task's cgroups enforce. An empty one is no limit.
struct CgroupLimits {
  std::optional<uint64_t> memory;
  std::optional<uint64_t> processes;
  std::optional<double> cpus;
  bool oom_kills_all = false;

  // The scheduler's period, and the share of it that `cpus` allows.
  static constexpr uint64_t kPeriodMicroseconds = 100'000;
  static uint64_t quota(double cpus) { return static_cast<uint64_t>(cpus * kPeriodMicroseconds); }
};

// What the kernel has counted for a task's cgroups.
struct CgroupUsage {
  std::chrono::microseconds cpu{};
  uint64_t peak_memory = 0;
  uint64_t oom_kills = 0;
  uint64_t refused_forks = 0;
  uint64_t peak_processes = 0;
};

// A cgroup directory as the task sees it, read-only. Runtimes size themselves by these.
struct CgroupView {
  std::string source;
  std::string target;
  bool covered = false;  // In the mount table, but with nothing to be seen.
};

// The cgroups of one task, on either version. Dropping it removes them, once they are empty.
class Cgroup {
 public:
  struct Request {
    std::string task_id;
    CgroupLimits limits;
    bool privileged = false;
    std::string configured_parent;
    bool owns_scope = false;
  };

  // Chooses where the cgroups will be, without making them. Throws the reason if there is no place
  // for them.
  static std::unique_ptr<Cgroup> locate(const Request& request, const MountTable& mounts);

  Cgroup() = default;
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  virtual ~Cgroup() = default;

  virtual std::string_view version() const = 0;
  // Every directory that will be made, the memory controller's first.
  virtual std::vector<std::string> directories() const = 0;

  // Makes the v2 directory for CLONE_INTO_CGROUP, and returns its descriptor; -1 if the host has no
  // v2 tree.
  virtual int make_clone_target() = 0;
  // Makes the other directories and sets the limits. Returns the files to which init must write
  // "0".
  virtual std::vector<Fd> set_limits() = 0;
  virtual std::vector<CgroupView> views() const = 0;

  // The cgroup that can freeze the task, or null. It is always in the v2 tree, since SIGKILL cannot
  // reach what v1 has frozen.
  virtual const CgroupDirectory* freezer() const = 0;

  virtual std::chrono::microseconds cpu_time() const = 0;
  virtual uint64_t memory_in_use() const = 0;
  virtual CgroupUsage usage() const = 0;
  virtual std::vector<pid_t> processes() const = 0;
  // Readable when memory may have run out. -1 if the kernel ends the task by itself.
  virtual int memory_alarm() const = 0;
  // Whether the task ran out at its own limit, rather than with the host.
  virtual bool ran_out_of_memory() = 0;
};

// Goes before the task's id in the name of a check's cgroup, since the task's own may still exist.
inline constexpr const char* kCheckPrefix = "check-";

// Whether `directory` is named as a cgroup of that task. Recovery asks this, so that a damaged
// claim cannot make it remove another cgroup.
bool is_cgroup_of(const std::string& directory, const std::string& task_id);

// Removes cgroups that a dead supervisor left, waiting some seconds in all for their processes to
// finish dying. Returns an error for each that remains.
std::vector<Error> remove_abandoned_cgroups(const std::vector<std::string>& directories);

}  // namespace stockade::sandbox
