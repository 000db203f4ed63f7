#include "base/os/event_loop.h"

// Asio does not notice if it fails to watch its timerfd, and then no time limit would ever strike.
// Without one, timers are the time-out of epoll_wait.
#include <boost/asio/detail/config.hpp>
#undef BOOST_ASIO_HAS_TIMERFD

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.h"

namespace stockade {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

struct EventLoop::State {
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() {
  state_->context.stop();
}

void EventLoop::post(Callback callback) {
  asio::post(state_->context, std::move(callback));
}

struct Watch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(Descriptor::wait_type event, EventLoop::Callback callback) {
    // Asio may have queued the completion already when a watch is dropped.
    descriptor.async_wait(event, [alive = weak_from_this(), callback = std::move(callback)](
                                     const boost::system::error_code& error) {
      if (alive.expired()) return;
      if (error) throw Error::from_errno(error.value(), "wait on a descriptor");
      callback();
    });
  }

  Descriptor descriptor;
};

Watch::Watch(EventLoop& loop, int fd) : state_(std::make_shared<State>(loop.state_->context, fd)) {}
Watch::Watch(Watch&&) noexcept = default;

Watch::~Watch() {
  if (state_) state_->descriptor.release();
}

void Watch::when_readable(EventLoop::Callback callback) {
  state_->wait(Descriptor::wait_read, std::move(callback));
}

void Watch::when_writable(EventLoop::Callback callback) {
  state_->wait(Descriptor::wait_write, std::move(callback));
}

void Watch::when_broken(EventLoop::Callback callback) {
  state_->wait(Descriptor::wait_error, std::move(callback));
}

struct Timer::State {
  asio::steady_timer timer;
  std::shared_ptr<EventLoop::Callback> awaited;
};

Timer::Timer(EventLoop& loop) : state_(new State{asio::steady_timer(loop.state_->context)}) {}
Timer::~Timer() = default;

// Asio cannot cancel a wait that has already expired, so the handler checks that its callback is
// still wanted.
void Timer::after(std::chrono::microseconds delay, EventLoop::Callback callback) {
  state_->awaited = std::make_shared<EventLoop::Callback>(std::move(callback));
  state_->timer.expires_after(delay);
  state_->timer.async_wait(
      [awaited = std::weak_ptr(state_->awaited)](const boost::system::error_code&) {
        if (const auto wanted = awaited.lock()) (*wanted)();
      });
}

void Timer::cancel() {
  state_->awaited.reset();
  state_->timer.cancel();
}

}  // namespace stockade
