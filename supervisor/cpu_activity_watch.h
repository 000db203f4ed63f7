#pragma once

#include <ctime>
#include <memory>
#include <vector>

#include "base/os/event_loop.h"
#include "base/os/fd.h"

namespace stockade::supervisor {

// Calls back when any of some processes runs, by a timer on the processor clock of each. The kernel
// looks at those on its ticks, so it can miss a burst that is shorter than one.
class CpuActivityWatch {
 public:
  // `signal` is this wire's alone.
  CpuActivityWatch(EventLoop& loop, int signal, const std::vector<pid_t>& processes,
                   EventLoop::Callback on_activity);

  bool is_set() const { return is_set_; }  // False if a process has gone, or timers have run out.

 private:
  Fd signals_;
  Watch watch_;
  std::vector<std::unique_ptr<timer_t, void (*)(timer_t*)>> timers_;
  bool is_set_ = true;
};

}  // namespace stockade::supervisor
