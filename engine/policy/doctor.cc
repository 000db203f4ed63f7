// doctor: it runs small tasks, and reports what they found.

#include <unistd.h>

#include <algorithm>

#include "base/console.h"
#include "cli/commands/policy_actions.h"
#include "cli/run/foreground.h"
#include "engine/git/host_git.h"
#include "engine/run/launch.h"

#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/policy/host_warnings.h"

namespace stockade::engine {
namespace {

struct Diagnosis {
  std::string layer;
  bool required;  // By the default policy.
  bool ok;
  std::string detail;
  std::string cure;
};

class Examination {
 public:
  explicit Examination(const Context& context) : context_(context), directory_(context.caller) {
    const AsCaller as_caller(context.caller);
    make_directories(join_path(directory_.path(), "old"), S_IRWXU);
    base_.confinement = policies::Confinement::kAuto;
    base_.limits.time = std::chrono::seconds(60);
    base_.files.mode = policies::WorkspaceMode::kNone;
    base_.files.workspace.path = directory_.path();
  }

  std::vector<Diagnosis> findings() {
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

  // A refusal speaks for itself. A trial that ran and failed is described by `otherwise`.
  bool note(const char* layer, bool required, const store::Result& result,
            const std::string& detail,
            const Error& otherwise = Error("the trial task did not behave as it should")) {
    const bool ok = result.run_exit_code() == 0;
    const bool ran = result.status == store::Status::kExited;
    findings_.push_back({layer, required, ok,
                         ok    ? detail
                         : ran ? otherwise.what()
                               : result.reason,
                         ok    ? ""
                         : ran ? otherwise.cure()
                               : result.cure});
    return ok;
  }

  void note_optional(const char* layer, bool ok, const char* detail, const Error& otherwise) {
    findings_.push_back(
        {layer, false, ok, ok ? detail : otherwise.what(), ok ? "" : otherwise.cure()});
  }

  bool try_sandbox() {
    const store::Result result = trial(base_, "test $$ = 2");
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
                  Error("tasks have your host uid and your groups", "run as root"));
    note_optional("audit", result.enforced.audit == "fanotify",
                  "the kernel reports each file opened",
                  Error("only the workspace and grants are watched, and no process is named",
                        "run as root, or use --audit trace"));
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
                 "run as root, or use --mode in-place"));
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
         Error("--user root has one id only, so chown to another fails", "run as root"));
  }

  const Context& context_;
  ScratchDirectory directory_;
  policies::Policy base_;
  std::vector<Diagnosis> findings_;
};

std::string as_checklist(const std::vector<Diagnosis>& findings, bool ready) {
  const bool colour = isatty(STDOUT_FILENO) == 1 && environment_variable("NO_COLOR").empty();
  std::string text;
  for (const Diagnosis& finding : findings) {
    std::string mark = format("{:<8}", finding.ok         ? "ok"
                                       : finding.required ? "MISSING"
                                                          : "limited");
    if (colour)
      mark = format("\x1b[{}m{}\x1b[0m", finding.ok ? 32 : finding.required ? 31 : 33, mark);
    text += format("{}{:<18}{}\n", mark, finding.layer, printable(finding.detail));
    if (!finding.cure.empty()) text += format("{:<26}cure: {}\n", "", printable(finding.cure));
  }
  for (const Error& warning : host_warnings())
    text += format("{:<26}{}\n{:<26}cure: {}\n", "warning", printable(warning.what()), "",
                   warning.cure());
  return format("{}\nThis host {} run tasks under the default policy.\n", text,
                ready ? "can" : "cannot");
}

Value as_json(const std::vector<Diagnosis>& findings, bool ready) {
  Value layers = Value::Array{};
  for (const Diagnosis& finding : findings) {
    layers.push(Object{{"name", finding.layer},
                       {"ok", finding.ok},
                       {"required", finding.required},
                       {"detail", finding.detail},
                       {"cure", finding.cure}});
  }
  Value warnings = Value::Array{};
  for (const Error& warning : host_warnings())
    warnings.push(Object{{"detail", warning.what()}, {"cure", warning.cure()}});
  return Object{{"ok", ready}, {"layers", std::move(layers)}, {"warnings", std::move(warnings)}};
}

}  // namespace

int command::doctor(const cli::Invocation& invocation, const Context& context) {
  const std::vector<Diagnosis> findings = Examination(context).findings();
  const bool ready =
      std::ranges::all_of(findings, [](const Diagnosis& f) { return f.ok || !f.required; });
  print(invocation.json ? to_indented_json(as_json(findings, ready))
                        : as_checklist(findings, ready));
  return ready ? 0 : store::kExitNo;
}

}  // namespace stockade::engine
