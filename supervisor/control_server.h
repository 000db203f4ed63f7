#pragma once

#include <list>
#include <memory>

#include "store/recorder.h"
#include "supervisor/exec.h"
#include "supervisor/harness/loop_link.h"
#include "supervisor/questions.h"
#include "supervisor/sandbox_instance.h"

namespace stockade::supervisor {

// The task's control socket, and the clients on it. The socket is in the task's directory, which
// only the supervisor's own user can enter.
class Control {
 public:
  // `cancel` is told the grace period.
  Control(EventLoop& loop, int directory, SandboxInstance& task, store::Recorder& recorder,
          Questions& questions, LoopLink* link, std::function<void(policies::Duration)> cancel);
  ~Control();

  // For when the task's processes have gone.
  void end_execs();
  // Takes no more requests.
  void close();
  // Waits until each exec's client has its output.
  void flush();

 private:
  struct Connection;

  void accept();
  void hear(Connection& connection);
  void handle(Connection& connection, const Message& message);
  void hang_up(Connection& connection);

  void on_cancel(Connection& connection, const Value& body);
  void on_exec(Connection& connection, const Value& body);
  void on_ready(Connection& connection, const Value& body);
  void on_signal(Connection& connection, const Value& body);
  void on_attach(Connection& connection, const Value& body);
  void on_end_input(Connection& connection, const Value& body);
  void on_freeze(Connection& connection, const Value& body);
  void on_enter(Connection& connection, const Value& body);
  void on_questions(Connection& connection, const Value& body);
  void on_answer(Connection& connection, const Value& body);
  void on_send(Connection& connection, const Value& body);
  void on_revoke(Connection& connection, const Value& body);

  EventLoop& loop_;
  int directory_;
  SandboxInstance& task_;
  store::Recorder& recorder_;
  Questions& questions_;
  LoopLink* link_;  // Null unless the built-in loop runs.
  std::function<void(policies::Duration)> cancel_;
  Fd listener_;
  std::unique_ptr<Watch> watch_;
  Timer pause_;
  std::list<std::shared_ptr<Connection>> connections_;
  uint64_t execs_ = 0;
};

}  // namespace stockade::supervisor
