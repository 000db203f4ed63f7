#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/os/event_loop.h"

// The gateway's code waits in straight lines, each on a stack of its own, all on one thread.
// Never wait inside a catch block or a destructor, and never swallow with catch (...).
namespace stockade::gateway {

// Owns one line of waiting code. Dropping it unwinds that code wherever it is.
class Fiber {
 public:
  struct State;

  // `body` starts on the loop's next turn. What it throws comes out of the loop.
  Fiber(EventLoop& loop, std::function<void()> body);
  // One that works for the running fiber: what `body` throws comes out of that one's next wait.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  bool is_done() const;

  // These act on the running fiber.
  static void park();  // Until a Signal wakes it. Whoever waits must then look again.
  static void yield();
  static void sleep(std::chrono::milliseconds duration);
  // For a loop that may never have to wait: yields now and then.
  static void take_turns();
  static EventLoop& loop();

 private:
  class Interruption;
  friend class Deadline;

  std::unique_ptr<Interruption> parent_;
  std::shared_ptr<State> state_;
};

// Wakes the fibers that have asked since the last time.
class Signal {
 public:
  void subscribe();
  void wait() {
    subscribe();
    Fiber::park();
  }
  void notify();

 private:
  std::vector<std::weak_ptr<Fiber::State>> waiting_;
};

// While one lives, the running fiber's waits throw ETIMEDOUT once the time is up.
class Deadline {
 public:
  Deadline(std::chrono::milliseconds duration, const char* action);
  ~Deadline();

 private:
  std::shared_ptr<Fiber::Interruption> owner_;
  Timer timer_;
};

}  // namespace stockade::gateway
