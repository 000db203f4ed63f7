#include "supervisor/cpu_activity_watch.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "base/os/process.h"

namespace stockade::supervisor {
namespace {

void drop_timer(timer_t* timer) {
  timer_delete(*std::unique_ptr<timer_t>(timer));
}

}  // namespace

CpuActivityWatch::CpuActivityWatch(EventLoop& loop, int signal, const std::vector<pid_t>& processes,
                                   EventLoop::Callback on_activity)
    : signals_(receive_signals({signal})), watch_(loop, signals_.get()) {
  for (signalfd_siginfo stale{}; read(signals_.get(), &stale, sizeof stale) > 0;) {
  }
  for (const pid_t pid : processes) {
    clockid_t clock = 0;
    timer_t timer = nullptr;
    sigevent event{.sigev_signo = signal, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec soon{.it_value = {.tv_nsec = 1000}};
    is_set_ = clock_getcpuclockid(pid, &clock) == 0 && timer_create(clock, &event, &timer) == 0;
    if (is_set_) timers_.emplace_back(new timer_t(timer), drop_timer);
    is_set_ = is_set_ && timer_settime(timer, 0, &soon, nullptr) == 0;
    if (!is_set_) return;
  }
  watch_.when_readable(std::move(on_activity));
}

}  // namespace stockade::supervisor
