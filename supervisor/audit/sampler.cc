#include "supervisor/audit/sampler.h"

#include <csignal>
#include <utility>

namespace stockade::supervisor {

using namespace std::chrono_literals;

Sampler::Sampler(EventLoop& loop, const Budgets& budgets, Note note, bool is_check,
                 std::function<void(bool)> on_idle)
    : loop_(loop),
      budgets_(budgets),
      note_(std::move(note)),
      signal_(SIGRTMIN + (is_check ? 1 : 0)),
      on_idle_(std::move(on_idle)),
      timer_(loop) {
  if (budgets.cgroup()) sample_after(usual_pause());
}

void Sampler::note_activity() {
  if (!std::exchange(is_idle_, false)) return;
  timer_.cancel();
  wake();
}

void Sampler::wake() {
  if (std::exchange(cpu_watch_, nullptr)) on_idle_(false);
  sample_after(usual_pause());
}

// The activity watch can miss a short burst, so a sample is still taken every five minutes. Asio
// wakes that often anyway.
void Sampler::wait_while_idle(std::chrono::microseconds pause) {
  constexpr size_t kMostWatched = 64;
  constexpr std::chrono::microseconds kLongestPause = 5min;
  if (const std::vector<pid_t> processes =
          cpu_watch_ ? std::vector<pid_t>() : budgets_.cgroup()->processes();
      !processes.empty() && processes.size() <= kMostWatched) {
    cpu_watch_ =
        std::make_unique<CpuActivityWatch>(loop_, signal_, processes, [this] { note_activity(); });
    if (!cpu_watch_->is_set() || budgets_.cgroup()->cpu_time() != cpu_) cpu_watch_.reset();
    if (cpu_watch_) on_idle_(true);
  }
  sample_after(cpu_watch_ ? kLongestPause : std::min(4 * pause, kLongestPause));
}

std::chrono::microseconds Sampler::usual_pause() const {
  return std::max<std::chrono::microseconds>(50ms, (Clock::now() - began_) / 100 / 1us * 1us);
}

void Sampler::sample_after(std::chrono::microseconds pause) {
  timer_.after(pause, [this, pause] {
    const std::chrono::microseconds cpu = budgets_.cgroup()->cpu_time();
    if (!is_idle_ || cpu != cpu_)
      note_("sample",
            {{"memory_bytes", budgets_.cgroup()->memory_in_use()}, {"cpu_ms", cpu / 1ms}});
    is_idle_ = cpu == std::exchange(cpu_, cpu);
    if (is_idle_) return wait_while_idle(pause);
    wake();
  });
}

}  // namespace stockade::supervisor
