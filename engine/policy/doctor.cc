#include "engine/policy/doctor.h"

#include <algorithm>
#include <chrono>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/policy/host_warnings.h"
#include "engine/run/launch.h"
#include "engine/scratch_directory.h"

namespace stockade::engine {
namespace {

// Runs the trial tasks, in a scratch workspace, and collects a diagnosis of each layer.
class LayerTrials {
 public:
  explicit LayerTrials(const Context& context) : context_(context), directory_(context) {
    const AsCaller as_caller(context.caller);
    make_directories(join_path(directory_.path(), "old"), S_IRWXU);
    base_.confinement = policies::Confinement::kAuto;
    base_.limits.time = std::chrono::seconds(60);
    base_.files.mode = policies::WorkspaceMode::kNone;
    base_.files.workspace.path = directory_.path();
  }

  std::vector<LayerDiagnosis> findings() {
    if (try_sandbox()) {
      try_budgets();
      try_files();
      try_network();
    }
    return std::move(findings_);
  }

 private:
  store::Result trial(const policies::Policy& policy, const std::string& script) const {
    return run_trial(context_, policy, {"/bin/sh", "-c", script});
  }

  // Records whether a trial succeeded, and returns that. A trial that was refused has its own
  // reason; `otherwise` describes one that ran and failed.
  bool note(const char* layer, bool required, const store::Result& result,
            const std::string& detail,
            const Error& otherwise = Error("the trial task did not behave as it should")) {
    const bool ok = result.run_exit_code() == 0;
    const Error failure =
        result.status == store::Status::kExited ? otherwise : Error(result.reason, result.cure);
    findings_.push_back(
        {layer, required, ok, ok ? detail : failure.what(), ok ? "" : failure.cure()});
    return ok;
  }

  void note_optional(const char* layer, bool ok, const char* detail, const Error& otherwise) {
    findings_.push_back(
        {layer, false, ok, ok ? detail : otherwise.what(), ok ? "" : otherwise.cure()});
  }

  bool try_sandbox() {
    const store::Result result = trial(base_, "test $$ = 2");
    if (result.cure == store::kTooManyTasksCure)
      throw Error(ErrorKind::kBusy, result.reason, result.cure);
    if (!note("namespaces", true, result, join(result.enforced.namespaces, ", "))) {
      findings_.push_back(
          {"seccomp", true, false, "not tried, since no sandbox could be built", ""});
      return false;
    }
    policies::Policy denying = base_;
    denying.process.deny_syscalls = {"mkdir", "mkdirat"};
    note("seccomp", true, trial(denying, "touch /tmp/a && ! mkdir /tmp/b"), "a denied call fails");
    note_optional("landlock", result.enforced.landlock, "a second wall around the task's files",
                  Error("the kernel has none; the mounts alone confine files",
                        "add landlock to the kernel's lsm= parameter"));
    note_optional("identity", result.enforced.identity == "distinct", "host ids of the task's own",
                  Error("tasks have your host uid and your groups", kSetupCure));
    note_optional("audit", result.enforced.audit == "fanotify",
                  "the kernel reports each file opened",
                  Error("only the workspace and grants are watched, and no process is named",
                        format("{}; or use --audit trace", kSetupCure)));
    return true;
  }

  // The gateway makes up the name's address, and nothing is dialled.
  void try_network() {
    policies::Policy policy = base_;
    policy.network.allow = {policies::Target::parse("granted.test")};
    policy.network.inspect = true;
    note("gateway", false,
         trial(policy, "getent hosts granted.test >/dev/null && ! getent hosts other.test"),
         "a granted name resolves, and another does not");
  }

  void try_budgets() {
    policies::Policy policy = base_;
    policy.confinement = policies::Confinement::kRequire;
    const store::Result plain = trial(policy, "true");
    const store::Enforced& enforced = plain.enforced;
    if (!note("cgroup", true, plain, format("{}, in {}", enforced.cgroup, enforced.cgroup_parent)))
      return;

    const auto try_budget = [&](const char* name, bool required, const policies::Limits& limits,
                                const char* script, const char* detail) {
      policy.limits = limits;
      store::Result result = trial(policy, script);
      if (result.command_started) {
        const bool held = result.limit == name ||
                          std::ranges::count(result.denied, name, &store::Denial::target) > 0;
        result = {.status = store::Status::kExited, .exit_code = held ? 0 : 1};
      }
      note(name, required, result, detail, Error("the kernel let a task pass the limit"));
    };
    const policies::Duration time = std::chrono::seconds(60);
    try_budget("memory", true, {.time = time, .memory = 16 << 20},
               "dd if=/dev/zero of=/dev/null bs=64M count=1", "a task that passes it is ended");
    try_budget("processes", true, {.time = time, .processes = 1}, "/bin/true; /bin/true",
               "a fork that passes it fails");
    try_budget("cpu_time", false, {.time = time, .cpu_time = policies::Duration(20)},
               "while :; do :; done", "a task that passes it is ended");
    policy.limits = {.time = time, .cpus = 1};
    note("cpus", false, trial(policy, "true"), "the scheduler takes a quota");
  }

  void try_files() {
    policies::Policy policy = base_;
    policy.files.mode = policies::WorkspaceMode::kCopy;
    const store::Result copied = trial(policy, "touch new");
    if (note("workspace", true, copied, "a private copy")) {
      note_optional("overlay", copied.enforced.workspace == "overlay",
                    "copies cost nothing until written",
                    Error("workspaces are copied whole, which takes time",
                          "keep them and STOCKADE_HOME on ext4, xfs or btrfs"));
      // mv would hide the failure by copying, but a copy has another inode.
      note("directory_rename", false,
           trial(policy, "exec 3<old && mv old new && test /proc/self/fd/3 -ef new"),
           "a directory of the workspace can be renamed",
           Error("renaming a directory that existed before fails with EXDEV (mv copies instead)",
                 format("{}; or use --mode in-place", kSetupCure)));
    }
    policy.files.mode = policies::WorkspaceMode::kInPlace;
    note("write_grants", false, trial(policy, "touch new"), "files written are the caller's");

    policy = base_;
    policy.limits.disk = 2 << 20;
    note("disk", false, trial(policy, "! head -c 4M /dev/zero >/tmp/f"),
         "a write that passes it fails");

    policy = base_;
    policy.process.user = "root";
    note("root_inside", false, trial(policy, "touch /tmp/f && chown 1234:4 /tmp/f"),
         "--user root has 65536 ids",
         Error("--user root has one id only, so chown to another fails", kSetupCure));
  }

  const Context& context_;
  ScratchDirectory directory_;
  policies::Policy base_;
  std::vector<LayerDiagnosis> findings_;
};

}  // namespace

bool HostDiagnosis::is_ready() const {
  return std::ranges::all_of(layers,
                             [](const LayerDiagnosis& one) { return one.ok || !one.required; });
}

Value HostDiagnosis::to_value() const {
  Value layer_list = Value::Array{};
  for (const LayerDiagnosis& one : layers) {
    layer_list.push(Object{{"name", one.layer},
                           {"ok", one.ok},
                           {"required", one.required},
                           {"detail", one.detail},
                           {"cure", one.cure}});
  }
  Value warning_list = Value::Array{};
  for (const Error& warning : warnings)
    warning_list.push(Object{{"detail", warning.what()}, {"cure", warning.cure()}});
  return Object{
      {"ok", is_ready()}, {"way", way}, {"layers", layer_list}, {"warnings", warning_list}};
}

HostDiagnosis diagnose_host(const Context& context) {
  HostDiagnosis found{LayerTrials(context).findings(), host_warnings()};
  constexpr const char* kWhole =
      "ids of their own, budgets on any cgroups, the whole audit, folder renames and images with "
      "many users";
  if (!context.launcher.empty()) {
    found.way = "launcher";
    found.summary = {"Tasks start through the launcher at " + printable(context.launcher) + ".",
                     format("They have {}.", kWhole), "Setup has nothing to add."};
  } else if (context.is_privileged()) {
    found.way = "root";
    found.summary = {"Tasks start as root.", format("They have {}.", kWhole),
                     "sudo stockade setup would give an ordinary user the same, without root."};
  } else {
    found.way = "rootless";
    found.summary = {format("Tasks run rootless{}{}.", context.why_rootless.empty() ? "" : ": ",
                            printable(context.why_rootless)),
                     "They have your one id, and budgets only in a delegated cgroup v2.",
                     format("sudo stockade setup would give them {}.", kWhole)};
  }
  return found;
}

}  // namespace stockade::engine
