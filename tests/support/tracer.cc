#include "tests/support/tracer.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <map>

#include "base/error.h"
#include "base/os/syscalls.h"

namespace stockade::test {
namespace {

// At a call's entry this puts a harmless one in its place; at its exit, sets its result.
void spoil(pid_t pid, bool at_entry) {
  user_regs_struct registers{};
  iovec view{&registers, sizeof registers};
  ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &view);
#ifdef __x86_64__
  if (at_entry) {
    registers.orig_rax = SYS_getpid;
  } else {
    registers.rax = -EIO;
  }
#else
  int harmless = SYS_getpid;
  iovec number{&harmless, sizeof harmless};
  if (at_entry) ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &number);
  if (!at_entry) registers.regs[0] = -EIO;
#endif
  ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &view);
}

// Handing over between tracer and tracee is several times quicker on one processor.
class OneProcessor {
 public:
  OneProcessor() {
    sched_getaffinity(0, sizeof all_, &all_);
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  ~OneProcessor() { sched_setaffinity(0, sizeof all_, &all_); }

 private:
  cpu_set_t all_{};
};

class Tracer {
 public:
  explicit Tracer(const std::optional<Step>& fault) : fault_(fault) {}

  // Returns the first process's exit code.
  int follow(pid_t first) {
    int status = 0;
    check(waitpid(first, &status, 0), "wait for the first stop");
    check(ptrace(PTRACE_SETOPTIONS, first, 0,
                 PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                     PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL),
          "set ptrace options");
    tracees_[first].name = "0";
    ptrace(PTRACE_SYSCALL, first, 0, 0);

    int code = -1;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, __WALL)) > 0;) {
      if (WIFSTOPPED(status)) {
        on_stop(pid, status);
      } else if (pid == first) {
        code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      }
    }
    return code;
  }

  std::vector<Step> steps;
  bool has_injected = false;

 private:
  struct Tracee {
    std::string name;
    std::map<std::string, size_t> calls;  // How many of each name it has made.
    int children = 0;
    bool awaits_name = false;
    bool is_spoiled = false;
  };

  void on_stop(pid_t pid, int status) {
    Tracee& tracee = tracees_[pid];
    const int event = status >> 16;
    int signal = 0;
    if (tracee.name.empty()) {  // It stopped before its parent told of it.
      tracee.awaits_name = true;
      return;
    }
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE) {
      on_child(pid, tracee);
    } else if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
      on_call(pid, tracee);
    } else if (event == 0 && WSTOPSIG(status) != SIGSTOP) {
      signal = WSTOPSIG(status);
    }
    // Stopping at calls is slow, so with a fault to make, only those that lead up to it stop.
    const bool stops =
        !fault_ || tracee.is_spoiled || (tracee.name == fault_->process && !has_injected);
    ptrace(stops ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, signal);
  }

  void on_child(pid_t pid, Tracee& parent) {
    unsigned long message = 0;
    if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &message) < 0) return;
    // The message is a pid as the parent sees it, perhaps in another namespace.
    std::vector<pid_t> candidates = children_of(pid);
    candidates.push_back(static_cast<pid_t>(message));
    for (const pid_t candidate : candidates) {
      Tracee& child = tracees_[candidate];
      if (!child.name.empty()) continue;
      child.name = format("{}.{}", parent.name, ++parent.children);
      if (child.awaits_name) ptrace(PTRACE_SYSCALL, candidate, 0, 0);
      return;
    }
  }

  void on_call(pid_t pid, Tracee& tracee) {
    __ptrace_syscall_info info{};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof info, &info) < 0) return;
    if (info.op != PTRACE_SYSCALL_INFO_ENTRY) {
      if (std::exchange(tracee.is_spoiled, false)) spoil(pid, false);
      return;
    }
    const std::string call = syscall_name(static_cast<int>(info.entry.nr));
    const Step step{tracee.name, tracee.calls[call]++, call, false, info.entry.args[1]};
    steps.push_back(step);
    tracee.is_spoiled = fault_ && fault_->process == step.process && fault_->call == call &&
                        fault_->index == step.index;
    has_injected = has_injected || tracee.is_spoiled;
    if (tracee.is_spoiled) spoil(pid, true);
    if (tracee.is_spoiled && fault_->kills) kill(pid, SIGKILL);
  }

  const std::optional<Step>& fault_;
  std::map<pid_t, Tracee> tracees_;
};

}  // namespace

Trace trace(Launch launch, const std::optional<Step>& fault) {
  const OneProcessor one_processor;
  launch.prepare = [] { ptrace(PTRACE_TRACEME, 0, 0, 0); };
  Child child(launch);
  Tracer tracer(fault);
  const int code = tracer.follow(child.pid());
  Outcome outcome = child.read_to_end();
  outcome.code = code;
  return {std::move(tracer.steps), std::move(outcome), tracer.has_injected};
}

}  // namespace stockade::test
