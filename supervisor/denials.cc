#include "supervisor/denials.h"

namespace stockade {
namespace {

// Numbers that no kernel has are folded into one entry each, which bounds the list.
constexpr int kForeign = -1;
constexpr int kNonsense = -2;
constexpr int kHighestNumber = 600;

int fold(const HeldCall& call) {
  if (!call.is_native) return kForeign;
  return call.number < 0 || call.number > kHighestNumber ? kNonsense : call.number;
}

}  // namespace

SyscallDenials::SyscallDenials(EventLoop& loop, Fd listener, const Policy& policy,
                               const SyscallDenials* earlier)
    : listener_(std::move(listener)), watch_(loop, listener_.get()), policy_(policy) {
  if (earlier) std::tie(known_, denials_) = std::tie(earlier->known_, earlier->denials_);
  watch_.when_readable([this] { answer(); });
}

// One call a turn, so that a flood of them delays no timer.
void SyscallDenials::answer() {
  if (const std::optional<HeldCall> call = next_held_call(listener_.get())) {
    const Known known = learn(fold(*call));
    ++denials_[known.index].count;
    refuse_call(listener_.get(), *call, known.error);
  } else if (is_deserted(listener_.get())) {
    is_done_ = true;
    return;
  }
  watch_.when_readable([this] { answer(); });
}

SyscallDenials::Known SyscallDenials::learn(int number) {
  if (const auto found = known_.find(number); found != known_.end()) return found->second;
  std::string name = number == kForeign ? "32-bit calls" : "unknown calls";
  SyscallRefusal refusal{ENOSYS, "only this architecture's listed calls are allowed", ""};
  if (number >= 0) {
    name = syscall_name(number);
    refusal = policy_.explain(name);
  }
  denials_.push_back({"syscall", name, refusal.rule, refusal.cure, 0, refusal.routine});
  return known_[number] = {denials_.size() - 1, refusal.error};
}

}  // namespace stockade
