#pragma once

#include <chrono>

#include "supervisor/audit/log.h"
#include "supervisor/budgets.h"

namespace stockade {

// Journals a task's memory and processor time now and then: ever less often as it runs on, and
// hardly at all while it idles.
class Sampler {
 public:
  Sampler(EventLoop& loop, const Budgets& budgets, Note note);

  void stir();  // The task has done something.

 private:
  using Clock = std::chrono::steady_clock;

  std::chrono::microseconds usual_pause() const;
  void sample_after(std::chrono::microseconds pause);

  const Budgets& budgets_;
  Note note_;
  Timer timer_;
  Clock::time_point began_ = Clock::now();
  std::chrono::microseconds cpu_{};
  bool is_dozing_ = false;
};

}  // namespace stockade
