#pragma once

#include <map>
#include <optional>
#include <vector>

#include "policies/syscall_policy.h"
#include "supervisor/audit/audit.h"

namespace stockade::supervisor {

// Answers the calls that one filter holds. It lets those go on that were held only for the audit,
// and refuses and counts the rest. What goes on depends on their registers alone, which cannot
// change.
class HeldCalls {
 public:
  // It counts on from `earlier`.
  HeldCalls(EventLoop& loop, Fd listener, const protocol::LaunchSpec& spec, Audit& audit,
            FirstExec first_exec, const HeldCalls* earlier);

  // In the order first seen.
  const std::vector<store::Denial>& denials() const { return denials_; }
  // No process is under the filter any more.
  bool is_done() const { return is_done_; }

 private:
  void answer();
  void let_pass(const sandbox::HeldCall& call, const policies::WatchedCall& kind);
  void refuse(const sandbox::HeldCall& call);

  Fd listener_;
  Watch watch_;
  policies::SyscallPolicy policy_;
  bool has_own_mounts_;
  Audit& audit_;
  std::optional<FirstExec> first_exec_;  // Until the first call, which is its exec.
  pid_t starting_thread_ = 0;            // Until it has been replaced by its program.
  std::map<std::pair<int, std::string>, size_t> known_;  // Each denial's index, by call and rule.
  std::vector<store::Denial> denials_;
  bool is_done_ = false;
};

}  // namespace stockade::supervisor
