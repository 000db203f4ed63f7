#include "supervisor/audit/sampler.h"
#include <csignal>
#include <utility>

namespace stockade::supervisor {

using namespace std::chrono_literals;

Sampler::Sampler(EventLoop& loop, const Budgets& budgets, Note note, bool is_check,
                 std::function<void(bool)> on_dozing)
    : loop_(loop),
      budgets_(budgets),
      note_(std::move(note)),
      signal_(SIGRTMIN + (is_check ? 1 : 0)),
      on_dozing_(std::move(on_dozing)),
      timer_(loop) {
  if (budgets.cgroup()) sample_after(usual_pause());
}

void Sampler::stir() {
  if (!std::exchange(is_dozing_, false)) return;
  timer_.cancel();
  wake();
}

void Sampler::wake() {
  if (std::exchange(cpu_watch_, nullptr)) on_dozing_(false);
  sample_after(usual_pause());
}

// For what the wire can miss, there is still a look as often as Asio wakes anyway.
void Sampler::doze(std::chrono::microseconds pause) {
  constexpr size_t kMostWired = 64;
  constexpr std::chrono::microseconds kLongestPause = 5min;
  if (const std::vector<pid_t> processes =
          cpu_watch_ ? std::vector<pid_t>() : budgets_.cgroup()->processes();
      !processes.empty() && processes.size() <= kMostWired) {
    cpu_watch_ = std::make_unique<CpuActivityWatch>(loop_, signal_, processes, [this] { stir(); });
    if (!cpu_watch_->is_set() || budgets_.cgroup()->cpu_time() != cpu_) cpu_watch_.reset();
    if (cpu_watch_) on_dozing_(true);
  }
  sample_after(cpu_watch_ ? kLongestPause : std::min(4 * pause, kLongestPause));
}

std::chrono::microseconds Sampler::usual_pause() const {
  return std::max<std::chrono::microseconds>(50ms, (Clock::now() - began_) / 100 / 1us * 1us);
}

void Sampler::sample_after(std::chrono::microseconds pause) {
  timer_.after(pause, [this, pause] {
    const std::chrono::microseconds cpu = budgets_.cgroup()->cpu_time();
    if (!is_dozing_ || cpu != cpu_)
      note_("sample",
            {{"memory_bytes", budgets_.cgroup()->memory_in_use()}, {"cpu_ms", cpu / 1ms}});
    is_dozing_ = cpu == std::exchange(cpu_, cpu);
    is_dozing_ ? doze(pause) : wake();
  });
}

}  // namespace stockade::supervisor
