#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace stockade {

// A process's one Asio loop, behind an interface that keeps Asio's headers in one file.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  EventLoop();
  ~EventLoop();

  // Runs callbacks until stop() is called. What one of them throws comes out here.
  void run();
  void stop();
  void post(Callback callback);

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Waits on a descriptor that another object owns and that must outlive the watch. Each wait calls
// back once, and never after the watch has gone. The descriptor becomes non-blocking.
class Watch {
 public:
  Watch(EventLoop& loop, int fd);
  Watch(Watch&&) noexcept;
  Watch& operator=(Watch&&) = delete;
  ~Watch();

  void when_readable(EventLoop::Callback callback);
  void when_writable(EventLoop::Callback callback);
  void when_broken(EventLoop::Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// On a clock that never jumps. It never calls back once it has been cancelled, set again or
// dropped.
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
