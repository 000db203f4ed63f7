#pragma once

#include <chrono>

#include "supervisor/audit/log.h"
#include "supervisor/budgets.h"
#include "supervisor/cpu_activity_watch.h"

namespace stockade::supervisor {

// Journals samples of a task's memory and processor time. The interval grows as the task runs on,
// and no sample is written while the task is idle. `on_idle` is called when idleness begins or
// ends.
class Sampler {
 public:
  Sampler(EventLoop& loop, const Budgets& budgets, Note note, bool is_check,
          std::function<void(bool)> on_idle);

  void note_activity();  // The task has done something.

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::microseconds usual_pause() const;
  void sample_after(std::chrono::microseconds pause);

  void wait_while_idle(std::chrono::microseconds pause);
  void wake();

  EventLoop& loop_;
  const Budgets& budgets_;
  Note note_;
  int signal_;
  std::function<void(bool)> on_idle_;
  std::unique_ptr<CpuActivityWatch> cpu_watch_;
  Timer timer_;
  Clock::time_point began_ = Clock::now();
  std::chrono::microseconds cpu_{};
  bool is_idle_ = false;
};

}  // namespace stockade::supervisor
