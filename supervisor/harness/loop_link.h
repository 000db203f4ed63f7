#pragma once

#include <deque>
#include <memory>

#include "base/os/channel.h"
#include "supervisor/questions.h"

namespace stockade::supervisor {

// The supervisor's line to the built-in loop. It keeps the conversation, which the task cannot
// reach, and makes nothing of what is said in it.
class LoopLink {
 public:
  using Fail = std::function<void(store::Status, const Error&, std::optional<std::string> limit)>;

  // The conversation is among the layers, so that a copy of the files has its own.
  LoopLink(EventLoop& loop, TaskState& state, Questions& questions, int layers, Fd replay,
           Fail fail);

  int task_end() const { return task_end_.get(); }
  // For the model, at its next turn. False if it has given its answer already.
  bool post(const char* origin, const std::string& text);
  // Empty unless the loop has answered since the last call.
  std::optional<std::string> take_output() { return std::exchange(output_, std::nullopt); }

 private:
  void receive();
  void answer(const Message& message);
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
  bool is_parked_ = false;
};

}  // namespace stockade::supervisor
