#pragma once

#include <map>
#include <memory>

#include "base/os/event_loop.h"
#include "policies/units.h"
#include "protocol/control.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// The questions that a task has put to the operator, such as whether it may reach a host. The
// task's status is "waiting" while one is open. Every question is answered exactly once: by the
// operator, or with a refusal when its time is up or the task ends.
class Questions {
 public:
  // Is given the first open question, if there is one.
  using OnChange = std::function<void(const std::optional<protocol::Question>&)>;
  // `is_attended` means that somebody has been told where to look: at a terminal, or with the id of
  // a detached task.
  Questions(EventLoop& loop, TaskState& state, std::optional<policies::Duration> timeout,
            bool is_attended, OnChange on_change);

  // `is_final` is true if the operator answered, and false if nobody did.
  using Answer = std::function<void(bool granted, bool is_final, const std::string& reason)>;
  void add(const std::string& kind, const std::string& target, Answer on_answer);
  // Marks the task as waiting for something other than an answer. An empty reason ends that wait.
  void set_waiting_reason(std::string reason);
  // Returns the open questions. Whoever lists them may answer, so from now on the task is attended.
  std::vector<protocol::Question> list();
  // Returns false if that question is not open.
  bool answer(int64_t number, bool granted, const std::string& by);
  // Denies the open questions, and any that are asked later.
  void close();

 private:
  struct Open {
    protocol::Question question;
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
  OnChange on_change_;
  std::map<int64_t, Open> open_;
  int64_t asked_ = 0;
  std::string waiting_for_;
};

}  // namespace stockade::supervisor
