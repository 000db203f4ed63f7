#include "supervisor/audit/sampler.h"

namespace stockade {

using namespace std::chrono_literals;

Sampler::Sampler(EventLoop& loop, const Budgets& budgets, Note note)
    : budgets_(budgets), note_(std::move(note)), timer_(loop) {
  if (budgets.cgroup()) sample_after(usual_pause());
}

void Sampler::stir() {
  if (!std::exchange(is_dozing_, false)) return;
  timer_.cancel();
  sample_after(usual_pause());
}

std::chrono::microseconds Sampler::usual_pause() const {
  return std::max<std::chrono::microseconds>(50ms, (Clock::now() - began_) / 100 / 1us * 1us);
}

void Sampler::sample_after(std::chrono::microseconds pause) {
  timer_.after(pause, [this, pause] {
    const std::chrono::microseconds cpu = budgets_.cgroup()->cpu_time();
    note_("sample", {{"memory_bytes", budgets_.cgroup()->memory_in_use()}, {"cpu_ms", cpu / 1ms}});
    is_dozing_ = cpu == std::exchange(cpu_, cpu);
    sample_after(is_dozing_ ? 4 * pause : usual_pause());
  });
}

}  // namespace stockade
