#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace stockade {

// A process's single-threaded event loop. It wraps Asio, so that only one file compiles Asio's
// headers.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  EventLoop();
  ~EventLoop();

  // Runs callbacks until stop() is called or nothing is awaited. An exception from a callback
  // propagates out of run().
  void run();
  void stop();
  // Runs `callback` on a later turn of the loop.
  void post(Callback callback);

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Waits for events on a descriptor, which must outlive the Watch and becomes non-blocking. Each
// when_ method calls back once, and never after the Watch is destroyed.
class Watch {
 public:
  Watch(EventLoop& loop, int fd);
  Watch(Watch&&) noexcept;
  Watch& operator=(Watch&&) = delete;
  ~Watch();

  void when_readable(EventLoop::Callback callback);
  void when_writable(EventLoop::Callback callback);
  void when_broken(EventLoop::Callback callback);  // On an error or a hang-up.

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Calls back once after a delay, measured on the steady clock. A callback never runs after the
// Timer has been cancelled, set again or destroyed.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  ~Timer();

  void after(std::chrono::microseconds delay, EventLoop::Callback callback);
  void cancel();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stockade
