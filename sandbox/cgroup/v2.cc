#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/cgroup/directory.h"
#include "sandbox/cgroup/versions.h"

namespace stockade::sandbox {
namespace {

bool lists(const std::string& list, std::string_view controller) {
  return std::ranges::count(split(trim(list), ' '), controller) > 0;
}

bool can_be_parent(const std::string& directory) {
  for (const std::string& path : {directory, join_path(directory, "cgroup.procs")}) {
    if (access(path.c_str(), W_OK) == 0) continue;
    if (errno == EACCES || errno == EROFS || errno == ENOENT) return false;
    throw Error::from_errno(errno, format("look at {}", path));
  }
  return enable_controller(directory, "memory") && enable_controller(directory, "pids");
}

// A cgroup that holds a process cannot give controllers to its children. systemd removes the scope,
// with this child in it, when the supervisor has gone.
void move_self_to_child_cgroup(const std::string& scope) {
  const std::string aside = join_path(scope, "supervisor");
  check(mkdir(aside.c_str(), 0755), "make the cgroup {}", aside);
  write_setting(AT_FDCWD, join_path(aside, "cgroup.procs"), "0");
}

// An ordinary user's task owns its cgroup's files, and could rewrite them through a cgroup mount
// of its own. So it lives one level down, and the limits that bind it are out of its reach.
class CgroupV2 final : public Cgroup {
 public:
  CgroupV2(Request request, const std::string& parent)
      : request_(std::move(request)),
        path_(join_path(parent, cgroup_name(request_.task_id))),
        has_cpu_(enable_controller(parent, "cpu")) {
    if (request_.limits.cpus && !has_cpu_) {
      throw Error(format("limits.cpus: {} does not have the cpu controller", parent),
                  format("{}; or delegate it (in systemd, Delegate=cpu memory pids)", kSetupCure));
    }
  }

  std::string_view version() const override { return "v2"; }
  std::vector<std::string> directories() const override { return {path_}; }

  int make_clone_target() override {
    outer_ = std::make_unique<CgroupDirectory>(path_);
    if (!request_.privileged) {
      outer_->set("cgroup.max.descendants", "1");
      outer_->set("cgroup.subtree_control", has_cpu_ ? "+memory +pids +cpu" : "+memory +pids");
      leaf_ = std::make_unique<CgroupDirectory>(join_path(path_, kLeafName));
    }
    return innermost().fd();
  }

  std::vector<Fd> set_limits() override {
    limit(*outer_);
    if (leaf_) limit(*leaf_);  // For runtimes to read.
    return {};
  }

  std::vector<CgroupView> views() const override {
    return {{innermost().path(), "/sys/fs/cgroup"}};
  }

  std::chrono::microseconds cpu_time() const override {
    return std::chrono::microseconds(outer_->number("cpu.stat", "usage_usec"));
  }

  CgroupUsage usage() const override {
    return {cpu_time(), outer_->number("memory.peak"), outer_->number("memory.events", "oom_kill"),
            innermost().number("pids.events", "max"), innermost().number("pids.peak")};
  }

  uint64_t memory_in_use() const override { return outer_->number("memory.current"); }

  std::vector<pid_t> processes() const override { return innermost().processes(); }

  const CgroupDirectory* freezer() const override { return outer_.get(); }

  int memory_alarm() const override { return -1; }

  bool ran_out_of_memory() override {
    return outer_->number("memory.events", "oom") > 0 &&
           outer_->number("memory.events", "oom_kill") > 0;
  }

 private:
  const CgroupDirectory& innermost() const { return leaf_ ? *leaf_ : *outer_; }

  void limit(const CgroupDirectory& directory) const {
    const CgroupLimits& limits = request_.limits;
    if (limits.memory) {
      directory.set("memory.max", std::to_string(*limits.memory));
      directory.set_if_present("memory.swap.max", "0");
      if (limits.oom_kills_all) directory.set("memory.oom.group", "1");
    }
    if (limits.processes) directory.set("pids.max", std::to_string(*limits.processes));
    if (limits.cpus) {
      directory.set("cpu.max", format("{} {}", CgroupLimits::quota(*limits.cpus),
                                      CgroupLimits::kPeriodMicroseconds));
    }
  }

  Request request_;
  std::string path_;
  bool has_cpu_;
  std::unique_ptr<CgroupDirectory> outer_;
  std::unique_ptr<CgroupDirectory> leaf_;
};

}  // namespace

bool enable_controller(const std::string& parent, const std::string& controller) {
  const std::string control = join_path(parent, "cgroup.subtree_control");
  if (lists(read_file(AT_FDCWD, control), controller)) return true;
  try {
    write_setting(AT_FDCWD, control, "+" + controller);
    return true;
  } catch (const Error& error) {
    if (error.code() == EBUSY || error.code() == ENOENT || error.code() == EACCES ||
        error.code() == EOPNOTSUPP) {
      return false;
    }
    throw;
  }
}

std::string find_parent(const Cgroup::Request& request, const Hierarchy& tree) {
  if (const std::string& parent = request.configured_parent; !parent.empty()) {
    if (path_within(parent, tree.mount_point) && can_be_parent(parent)) return parent;
    throw Error(format("config.toml: cgroup.parent: {} cannot hold tasks", parent),
                "name a writable cgroup that holds no process and has memory and pids");
  }
  if (request.owns_scope) move_self_to_child_cgroup(tree.own);
  for (std::string parent = tree.own; path_within(parent, tree.mount_point);
       parent = parent_path(parent)) {
    if (can_be_parent(parent)) return parent;
  }
  throw Error("no cgroup with the memory and pids controllers is delegated to this user",
              format("{}; or log in with a systemd user session, or name a delegated cgroup as "
                     "cgroup.parent in config.toml",
                     kSetupCure));
}

std::unique_ptr<Cgroup> locate_v2(const Cgroup::Request& request, const Hierarchy& tree) {
  return std::make_unique<CgroupV2>(request, find_parent(request, tree));
}

}  // namespace stockade::sandbox
