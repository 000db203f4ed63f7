#pragma once

#include <map>
#include <memory>

#include "base/os/event_loop.h"
#include "policies/units.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// What the task has asked for and not yet been answered. While there is any, the task is waiting.
class Questions {
 public:
  // `on_change` is given the first open question, or null. `is_attended` means that somebody has
  // been told where to look: at a terminal, or with the id of a detached task.
  Questions(EventLoop& loop, TaskState& state, std::optional<policies::Duration> timeout,
            bool is_attended, std::function<void(const Value&)> on_change);

  // `is_final` says that it is the operator's word, and not the lack of one.
  using Answer = std::function<void(bool granted, bool is_final, const std::string& reason)>;
  void add(const std::string& kind, const std::string& target, Answer on_answer);
  // The task is waiting for something other than an answer; or, with no reason, is so no longer.
  void park(std::string reason);
  // Whoever lists them may answer, so from here on the task is attended.
  Value::Array list();
  // False if that question is not open.
  bool answer(int64_t number, bool granted, const std::string& by);
  // Denies what is open, and whatever comes later.
  void close();

 private:
  struct Open {
    Value question;
    std::unique_ptr<Timer> timer;
    Answer on_answer;
  };

  void start_clock(int64_t number, Open& open);
  void settle(int64_t number, bool granted, const std::string& by, const std::string& reason);
  void announce();

  EventLoop& loop_;
  TaskState& state_;
  std::optional<policies::Duration> timeout_;
  bool is_attended_;
  bool is_closed_ = false;
  std::function<void(const Value&)> on_change_;
  std::map<int64_t, Open> open_;
  int64_t asked_ = 0;
  std::string parked_for_;
};

}  // namespace stockade::supervisor
