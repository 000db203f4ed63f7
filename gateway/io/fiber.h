#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/os/event_loop.h"

// The gateway runs on one thread. Each connection is a fiber: a function with a stack of its own,
// which gives way to the others whenever it waits.
//
// Two rules follow. Never wait inside a catch block or a destructor, because all fibers share the
// thread's record of exceptions. Never swallow with catch (...), because a fiber is cancelled by an
// exception.
namespace stockade::gateway {

// Owns a fiber. Destroying it unwinds the fiber's stack from wherever it is waiting.
class Fiber {
 public:
  struct State;

  // `body` starts on the loop's next turn. An exception from it is thrown out of the event loop.
  Fiber(EventLoop& loop, std::function<void()> body);
  // Starts a child of the running fiber. An exception from `body` is thrown from the parent's wait.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  bool is_done() const;

  // These act on the running fiber.
  static void
  suspend();  // Waits until woken. A wake may be spurious, so check the condition again.
  static void yield();
  static void sleep(std::chrono::milliseconds duration);
  // Yields at every so many calls, so that a loop that never has to wait starves no other fiber.
  static void yield_if_overdue();
  static EventLoop& loop();

 private:
  class Interruption;
  friend class Deadline;

  std::unique_ptr<Interruption> parent_;
  std::shared_ptr<State> state_;
};

// A condition variable for fibers. notify() wakes those that have subscribed since the last
// notify().
class WaitQueue {
 public:
  void subscribe();
  void wait() {
    subscribe();
    Fiber::suspend();
  }
  void notify();

 private:
  std::vector<std::weak_ptr<Fiber::State>> waiting_;
};

// While a Deadline exists, the running fiber's wait throws ETIMEDOUT once `duration` has passed.
// The error says "cannot `action`".
class Deadline {
 public:
  Deadline(std::chrono::milliseconds duration, const char* action);
  ~Deadline();

 private:
  std::shared_ptr<Fiber::Interruption> owner_;
  Timer timer_;
};

}  // namespace stockade::gateway
