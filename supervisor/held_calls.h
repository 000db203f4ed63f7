#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "policies/syscall_policy.h"
#include "supervisor/audit/audit.h"

namespace stockade::supervisor {

// Answers the system calls that one seccomp filter holds. A call that was held only for the audit
// is recorded and released. Any other is refused and counted. The decision depends only on the
// call's registers, which the task cannot change meanwhile.
class HeldCalls {
 public:
  // `earlier`, which may be null, served the set-up or the last attempt. Its denials are carried
  // over.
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
  std::optional<FirstExec> first_exec_;  // Until the first held call, which is that exec.
  pid_t starting_thread_ = 0;            // The thread that is to become the command, until it has.
  std::map<std::pair<int, std::string>, size_t> known_;  // Each denial's index, by call and rule.
  std::vector<store::Denial> denials_;
  bool is_done_ = false;
  std::shared_ptr<void> lifetime_ = std::make_shared<bool>();  // Ends the waits for the audit.
};

}  // namespace stockade::supervisor
