#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/event_loop.h"
#include "policies/syscall_policy.h"
#include "records/result.h"
#include "sandbox/filter.h"

namespace stockade {

// Refuses the calls that the filter holds, and keeps count of them. It never lets one through, so
// nothing that the task does to its arguments meanwhile can matter.
class SyscallDenials {
 public:
  // It counts on from `earlier`.
  SyscallDenials(EventLoop& loop, Fd listener, const Policy& policy,
                 const SyscallDenials* earlier = nullptr);

  // In the order first seen.
  const std::vector<Denial>& list() const { return denials_; }
  // No process is under the filter any more.
  bool is_done() const { return is_done_; }

 private:
  struct Known {
    size_t index;
    int error;
  };

  void answer();
  Known learn(int number);

  Fd listener_;
  Watch watch_;
  SyscallPolicy policy_;
  std::map<int, Known> known_;
  std::vector<Denial> denials_;
  bool is_done_ = false;
};

}  // namespace stockade
