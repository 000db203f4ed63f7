#include "gateway/io/fiber.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <chrono>
#include <utility>

#include "base/error.h"

namespace stockade::gateway {
namespace {

namespace context = boost::context;

// Keeps spare stacks: mapping one and touching its pages would be much of a short connection's
// cost.
class ReusedStack {
 public:
  static context::stack_context allocate() {
    if (spare().empty()) return context::protected_fixedsize_stack(kSize).allocate();
    const context::stack_context stack = spare().back();
    spare().pop_back();
    return stack;
  }

  static void deallocate(context::stack_context& stack) {
    if (spare().size() < kMostSpare) return spare().push_back(stack);
    context::protected_fixedsize_stack(kSize).deallocate(stack);
  }

 private:
  static constexpr size_t kSize = 256 << 10;
  static constexpr size_t kMostSpare = 32;

  static std::vector<context::stack_context>& spare() {
    static std::vector<context::stack_context> stacks;
    return stacks;
  }
};

Fiber::State* running = nullptr;

}  // namespace

struct Fiber::State : std::enable_shared_from_this<State> {
  explicit State(EventLoop& its_loop) : loop(its_loop) {}

  // Only the event loop resumes a fiber. So at most one is running, and any other can be destroyed.
  void wake() {
    if (std::exchange(is_due, true)) return;
    loop.post([weak = weak_from_this()] {
      if (const std::shared_ptr<State> self = weak.lock()) self->resume();
    });
  }

  void resume() {
    is_due = false;
    if (!body) return;
    steps = 0;
    running = this;
    body = std::move(body).resume();
    running = nullptr;
    if (failure) std::rethrow_exception(failure);
  }

  EventLoop& loop;
  context::fiber body;
  context::fiber scheduler;
  std::exception_ptr failure;
  std::vector<Interruption*> interruptions;
  int steps = 0;
  bool is_due = false;
  bool is_done = false;
};

// While it exists, raise() makes the fiber that created it throw from its wait.
class Fiber::Interruption {
 public:
  Interruption() : fiber_(*running) { fiber_.interruptions.push_back(this); }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() { std::erase(fiber_.interruptions, this); }

  void raise(std::exception_ptr error) {
    error_ = std::move(error);
    fiber_.wake();
  }
  void deliver() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  State& fiber_;
  std::exception_ptr error_;
};

Fiber::Fiber(EventLoop& loop, std::function<void()> body) : state_(std::make_shared<State>(loop)) {
  state_->body = context::fiber(
      std::allocator_arg, ReusedStack(),
      [this, state = state_.get(), body = std::move(body)](context::fiber&& scheduler) {
        state->scheduler = std::move(scheduler);
        try {
          body();
        } catch (const std::exception&) {
          if (parent_) parent_->raise(std::current_exception());
          if (!parent_) state->failure = std::current_exception();
        }
        state->is_done = true;
        return std::move(state->scheduler);
      });
  state_->wake();
}

Fiber::Fiber(std::function<void()> body) : Fiber(loop(), std::move(body)) {
  parent_ = std::make_unique<Interruption>();
}

Fiber::~Fiber() {
  state_->body = {};
}

bool Fiber::is_done() const {
  return state_->is_done;
}

void Fiber::suspend() {
  State& self = *running;
  for (Interruption* interruption : self.interruptions) interruption->deliver();
  self.scheduler = std::move(self.scheduler).resume();
  for (Interruption* interruption : self.interruptions) interruption->deliver();
}

void Fiber::yield() {
  running->wake();
  suspend();
}

void Fiber::sleep(std::chrono::milliseconds duration) {
  const auto is_over = std::make_shared<bool>(false);
  Timer timer(loop());
  timer.after(duration, [is_over, weak = running->weak_from_this()] {
    *is_over = true;
    if (const std::shared_ptr<State> fiber = weak.lock()) fiber->wake();
  });
  while (!*is_over) suspend();
}

void Fiber::yield_if_overdue() {
  constexpr int kLongestTurn = 16;
  if (++running->steps > kLongestTurn) yield();
}

EventLoop& Fiber::loop() {
  return running->loop;
}

void WaitQueue::subscribe() {
  std::erase_if(waiting_, [](const std::weak_ptr<Fiber::State>& fiber) {
    return fiber.expired() || fiber.lock().get() == running;
  });
  waiting_.push_back(running->weak_from_this());
}

void WaitQueue::notify() {
  for (const std::weak_ptr<Fiber::State>& weak : std::exchange(waiting_, {})) {
    if (const std::shared_ptr<Fiber::State> fiber = weak.lock()) fiber->wake();
  }
}

Deadline::Deadline(std::chrono::milliseconds duration, const char* action)
    : owner_(std::make_shared<Fiber::Interruption>()), timer_(Fiber::loop()) {
  timer_.after(duration, [weak = std::weak_ptr(owner_), action] {
    if (const auto owner = weak.lock())
      owner->raise(std::make_exception_ptr(Error::from_errno(ETIMEDOUT, action)));
  });
}

Deadline::~Deadline() = default;

}  // namespace stockade::gateway
