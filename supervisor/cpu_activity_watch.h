#pragma once

#include <ctime>
#include <memory>
#include <vector>

#include "base/os/event_loop.h"
#include "base/os/fd.h"

namespace stockade::supervisor {

// Calls back once when any of the given processes runs, using a timer on each one's processor
// clock. The kernel checks those timers on its ticks, so a burst shorter than a tick can be missed.
class CpuActivityWatch {
 public:
  // Nothing else in the process may use `signal`.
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
