#include "supervisor/held_calls.h"

#include "supervisor/directory_modes.h"

namespace stockade::supervisor {
namespace {

// Numbers that no kernel has are folded into one entry each, which bounds the list.
constexpr int kForeign = -1;
constexpr int kNonsense = -2;
constexpr int kHighestNumber = 600;

int fold(const sandbox::HeldCall& call) {
  if (!call.is_native) return kForeign;
  return call.number < 0 || call.number > kHighestNumber ? kNonsense : call.number;
}

// Returns null unless the audit watches this call.
const policies::WatchedCall* as_watched(const sandbox::HeldCall& call) {
  static std::map<int, const policies::WatchedCall*> by_number;
  const auto [entry, is_new] = by_number.try_emplace(fold(call));
  if (!is_new) return entry->second;
  const std::string name = syscall_name(entry->first);
  for (const policies::WatchedCall& kind : policies::watched_calls()) {
    if (kind.name == name) entry->second = &kind;
  }
  return entry->second;
}

}  // namespace

HeldCalls::HeldCalls(EventLoop& loop, Fd listener, const protocol::LaunchSpec& spec, Audit& audit,
                     FirstExec first_exec, const HeldCalls* earlier)
    : listener_(std::move(listener)),
      watch_(loop, listener_.get()),
      policy_(spec.process, spec.files),
      has_own_mounts_(spec.process.may_make_namespaces() ||
                      spec.process.allow_syscalls.contains("chroot")),
      audit_(audit),
      first_exec_(std::move(first_exec)) {
  if (earlier) std::tie(known_, denials_) = std::tie(earlier->known_, earlier->denials_);
  sandbox::speed_up_held_calls(listener_.get());
  watch_.when_readable([this] { answer(); });
}

// One call a turn, so that a flood of them delays no timer.
void HeldCalls::answer() {
  if (const std::optional<sandbox::HeldCall> call = sandbox::next_held_call(listener_.get())) {
    const policies::WatchedCall* kind = as_watched(*call);
    if (kind && policy_.allows(kind->name, call->arguments)) {
      audit_.when_ready_for(*kind, lifetime_, [this, call, kind] { let_pass(*call, *kind); });
    } else {
      refuse(*call);
    }
  } else if (sandbox::has_no_processes(listener_.get())) {
    is_done_ = true;
    return;
  }
  watch_.when_readable([this] { answer(); });
}

// The starting thread shares init's memory, which an ordinary user may not read, so its exec is
// recorded from FirstExec. It executes again only after a failure: to search on, or to give a
// script with no "#!" to the shell.
void HeldCalls::let_pass(const sandbox::HeldCall& call, const policies::WatchedCall& kind) {
  const bool executes = kind.act == policies::WatchedCall::Act::kExecute;
  if (const std::optional<FirstExec> first_exec = std::exchange(first_exec_, std::nullopt)) {
    starting_thread_ = call.thread;
    if (!first_exec->program.empty()) audit_.record_first_exec(call, *first_exec);
  } else if (call.thread != starting_thread_ || !executes ||
             ThreadMemory(call.thread).is_readable()) {
    starting_thread_ = 0;
    if (const int error = audit_.record_call(listener_.get(), call, kind))
      return sandbox::refuse_call(listener_.get(), call, error);
  }
  sandbox::release_call(listener_.get(), call);
}

void HeldCalls::refuse(const sandbox::HeldCall& call) {
  const int number = fold(call);
  std::string name = number == kForeign ? "32-bit calls" : "unknown calls";
  policies::SyscallRefusal refusal{ENOSYS, "only this architecture's listed calls are allowed", ""};
  if (number >= 0) {
    name = syscall_name(number);
    refusal = policy_.explain(name, call.arguments);
  }
  if (policy_.refuses_only_mode(name) && !has_own_mounts_ &&
      set_directory_mode(listener_.get(), call, name, audit_.root(), audit_.private_mounts()))
    return sandbox::complete_call(listener_.get(), call);
  const auto [known, is_new] = known_.try_emplace({number, refusal.rule}, denials_.size());
  if (is_new) {
    denials_.push_back({"syscall", name, refusal.rule, refusal.cure, 0, refusal.routine});
    audit_.record_denial(denials_.back(), call);
  }
  ++denials_[known->second].count;
  sandbox::refuse_call(listener_.get(), call, refusal.error);
}

}  // namespace stockade::supervisor
