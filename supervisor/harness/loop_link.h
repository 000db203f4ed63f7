#pragma once

#include <deque>
#include <memory>

#include "base/os/channel.h"
#include "supervisor/questions.h"

namespace stockade::supervisor {

// The supervisor's channel to the built-in agent loop. It stores the conversation out of the task's
// reach, and does not interpret it.
class LoopLink {
 public:
  using Fail = std::function<void(store::Status, const Error&, std::optional<std::string> limit)>;

  // The conversation is stored among the task's layers, so that a fork or a checkpoint has its own
  // copy.
  LoopLink(EventLoop& loop, TaskState& state, Questions& questions, int layers, Fd replay,
           Fail fail);

  // The socket that the loop inherits.
  int task_end() const { return task_end_.get(); }
  // Queues a message for the model's next turn. Returns false if the model has given its answer
  // already.
  bool post(const char* origin, const std::string& text);
  // Returns the loop's answer, if it has given one since the last call.
  std::optional<std::string> take_output() { return std::exchange(output_, std::nullopt); }

 private:
  void receive();
  void answer(Message& message);
  void record(const Value& entry);

  TaskState& state_;
  Questions& questions_;
  Fail fail_;
  Fd conversation_;
  Fd replay_;
  Fd task_end_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Watch> watch_;
  std::string run_;
  std::deque<Value> inbox_;
  std::optional<std::string> output_;
  bool is_waiting_ = false;
};

}  // namespace stockade::supervisor
