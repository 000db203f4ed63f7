#pragma once

#include <list>
#include <memory>

#include "supervisor/exec.h"
#include "supervisor/harness/loop_link.h"
#include "supervisor/questions.h"
#include "supervisor/sandbox_instance.h"
#include "supervisor/task_state.h"

namespace stockade::supervisor {

// Serves the task's control socket, answering the requests of protocol/control.h. The socket is in
// the task's directory, which only the supervisor's own user can enter. A client's error ends that
// client's connection, and never the task.
class ControlServer {
 public:
  // `cancel` is called with the grace period of a request::Cancel.
  ControlServer(EventLoop& loop, int directory, SandboxInstance& task, TaskState& state,
                Questions& questions, LoopLink* link,
                std::function<void(policies::Duration)> cancel);
  ~ControlServer();

  void tell_followers(char news) const;  // One of reply::News's bytes.
  // Gives each exec its result. Call it when the task's processes have gone.
  void end_execs();
  // Takes no more requests.
  void close();
  // Waits until each exec's client has its output.
  void flush();

 private:
  struct Connection;

  void accept();
  void receive(Connection& connection);
  void check_phase(std::string_view type) const;
  void handle(Connection& connection, Message& message);
  void hang_up(Connection& connection);

  void on_exec(Connection& connection, const protocol::ExecRequest& exec);
  void on_freeze(Connection& connection);
  void on_enter(Connection& connection, const protocol::request::Enter& enter);
  void on_record_merge(Connection& connection, const protocol::request::RecordMerge& merge);
  void on_send(Connection& connection, const protocol::request::Send& send);
  void check_may_widen(const Connection& connection) const;
  void on_grant_network(Connection& connection, const protocol::request::GrantNetwork& more);
  void on_grant_path(Connection& connection, const protocol::request::GrantPath& grant);
  void on_renew(Connection& connection, const protocol::request::Renew& renew);
  void on_follow(Connection& connection);
  void on_revoke(Connection& connection, const protocol::request::Revoke& revoke);

  EventLoop& loop_;
  int directory_;
  SandboxInstance& task_;
  TaskState& state_;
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
