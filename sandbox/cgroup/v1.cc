#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "sandbox/cgroup/directory.h"
#include "sandbox/cgroup/versions.h"

namespace stockade::sandbox {
namespace {

// Budgets on v1 hierarchies, nested under the caller's own. On a hybrid host the v2 tree, which
// has no controller, counts processor time.
class CgroupV1 final : public Cgroup {
 public:
  CgroupV1(Request request, Hierarchies hierarchies)
      : request_(std::move(request)), hierarchies_(std::move(hierarchies)) {
    controllers_ = {"memory", "pids", "cpu", is_hybrid() ? "" : "cpuacct"};
    for (const std::string& controller : controllers_) {
      if (!hierarchies_.contains(controller)) {
        throw Error(format("the {} cgroup controller is not mounted", controller),
                    "mount it, or boot with cgroup v2");
      }
      if (const std::string& own = hierarchies_.at(controller).own; access(own.c_str(), W_OK) < 0) {
        throw Error::from_errno(errno, format("make cgroups in {}", own))
            .with_cure("mount the cgroup file systems writable");
      }
    }
  }

  std::string_view version() const override { return "v1"; }

  std::vector<std::string> directories() const override {
    std::vector<std::string> paths;
    paths.reserve(controllers_.size());
    for (const std::string& controller : controllers_) paths.push_back(path_of(controller));
    return paths;
  }

  int make_clone_target() override { return is_hybrid() ? make("").fd() : -1; }

  std::vector<Fd> set_limits() override {
    std::vector<Fd> tasks_files;
    for (const std::string& controller : controllers_) {
      if (made_.contains(path_of(controller))) continue;
      tasks_files.push_back(open_at(make(controller).fd(), "tasks", O_WRONLY));
    }
    const CgroupLimits& limits = request_.limits;
    if (limits.memory) limit_memory(*limits.memory);
    if (limits.processes) of("pids").set("pids.max", std::to_string(*limits.processes));
    if (limits.cpus) {
      of("cpu").set("cpu.cfs_quota_us", std::to_string(CgroupLimits::quota(*limits.cpus)));
    }
    return tasks_files;
  }

  // The JVM ignores every limit unless it finds all of these mounted.
  std::vector<CgroupView> views() const override {
    std::vector<CgroupView> views;
    for (const std::string controller : {"memory", "pids", "cpu", "cpuacct", "cpuset"}) {
      if (!hierarchies_.contains(controller)) continue;
      const bool is_ours = made_.contains(path_of(controller));
      views.push_back({is_ours ? path_of(controller) : hierarchies_.at(controller).own,
                       "/sys/fs/cgroup/" + controller, !is_ours});
    }
    return views;
  }

  std::chrono::microseconds cpu_time() const override {
    return std::chrono::microseconds(is_hybrid() ? of("").number("cpu.stat", "usage_usec")
                                                 : of("cpuacct").number("cpuacct.usage") / 1000);
  }

  CgroupUsage usage() const override {
    return {cpu_time(), of("memory").number("memory.max_usage_in_bytes"),
            of("memory").number("memory.oom_control", "oom_kill"),
            of("pids").number("pids.events", "max"), of("pids").number("pids.peak")};
  }

  uint64_t memory_in_use() const override { return of("memory").number("memory.usage_in_bytes"); }

  std::vector<pid_t> processes() const override { return of("pids").processes(); }

  const CgroupDirectory* freezer() const override { return is_hybrid() ? &of("") : nullptr; }

  int memory_alarm() const override { return alarm_.get(); }

  // The alarm also rings when an ancestor runs out, which may be another task's doing.
  bool ran_out_of_memory() override {
    eventfd_t rings = 0;
    if (!ran_out_ && alarm_ && eventfd_read(alarm_.get(), &rings) == 0) {
      const CgroupDirectory& memory = of("memory");
      const std::string counter = counts_swap_ ? "memory.memsw." : "memory.";
      constexpr uint64_t kLargestCharge = 2 << 20;
      ran_out_ = memory.number(counter + "max_usage_in_bytes") + kLargestCharge >=
                 memory.number(counter + "limit_in_bytes");
    }
    return ran_out_;
  }

 private:
  bool is_hybrid() const { return hierarchies_.contains(""); }

  std::string path_of(const std::string& controller) const {
    return join_path(hierarchies_.at(controller).own, cgroup_name(request_.task_id));
  }

  const CgroupDirectory& make(const std::string& controller) {
    return made_.try_emplace(path_of(controller), path_of(controller)).first->second;
  }

  const CgroupDirectory& of(const std::string& controller) const {
    return made_.at(path_of(controller));
  }

  void limit_memory(uint64_t bytes) {
    const CgroupDirectory& memory = of("memory");
    memory.set("memory.limit_in_bytes", std::to_string(bytes));
    counts_swap_ = memory.set_if_present("memory.memsw.limit_in_bytes", std::to_string(bytes));
    if (!counts_swap_) memory.set("memory.swappiness", "0");
    // A parent may have the killer off, and then a task out of memory would hang.
    memory.set("memory.oom_control", "0");

    alarm_ = Fd(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
    const Fd control = open_at(memory.fd(), "memory.oom_control", O_RDONLY);
    memory.set("cgroup.event_control", format("{} {}", alarm_.get(), control.get()));
  }

  Request request_;
  Hierarchies hierarchies_;
  std::vector<std::string> controllers_;
  std::map<std::string, CgroupDirectory> made_;  // By path: controllers may share a hierarchy.
  Fd alarm_;
  bool counts_swap_ = false;
  bool ran_out_ = false;
};

}  // namespace

std::unique_ptr<Cgroup> locate_v1(const Cgroup::Request& request, const Hierarchies& hierarchies) {
  if (!request.privileged) {
    throw Error("this host has cgroup v1, which only root can use safely", kSetupCure);
  }
  if (!request.configured_parent.empty()) {
    throw Error("config.toml names a cgroup parent, but this host has cgroup v1",
                "remove cgroup.parent");
  }
  return std::make_unique<CgroupV1>(request, hierarchies);
}

}  // namespace stockade::sandbox
