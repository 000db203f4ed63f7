#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "common/channel.h"
#include "common/requests.h"
#include "policies/policy.h"
#include "records/result.h"
#include "records/store.h"
#include "sandbox/sandbox.h"
#include "supervisor/budgets.h"
#include "supervisor/denials.h"
#include "supervisor/event_loop.h"
#include "supervisor/files/file_system.h"
#include "supervisor/gateway.h"
#include "supervisor/streams.h"

namespace stockade {

// One task, from its client's request to its result.
class Task {
 public:
  Task(Channel& client, RunRequest request);
  ~Task();

  // Returns when no process and no cgroup of the task is left. Failures become the result.
  Result run();
  // The slower part of the clean-up, for after the client has its result.
  void release();

 private:
  void set_up();
  void supervise(Sandbox::Started started, Fd gateway_program);
  void hear_client();
  void hear_init();
  void take_events();

  // The first of these to be called decides the result. Each kills the task.
  void exhaust(Budget budget);
  void fail(Status status, const Error& error);

  void conclude();
  void explain_exit();

  Channel& client_;
  RunRequest request_;
  Policy policy_;
  Result result_;
  bool is_decided_ = false;
  std::optional<Exit> exit_;
  int exec_error_ = 0;
  bool client_knows_of_stop_ = false;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();

  // In the order that they are made; each may depend on those above it.
  std::unique_ptr<Store> store_;
  std::unique_ptr<Claim> claim_;
  std::unique_ptr<IdLease> lease_;
  std::unique_ptr<EventLoop> loop_;
  std::unique_ptr<Budgets> budgets_;
  std::unique_ptr<FileSystem> files_;
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<SyscallDenials> denials_;
  std::unique_ptr<Gateway> gateway_;
  Fd signals_;
  std::unique_ptr<Watch> signal_watch_;
  std::unique_ptr<Watch> client_watch_;
  std::unique_ptr<Watch> event_watch_;
  std::unique_ptr<Watch> exit_watch_;
};

}  // namespace stockade
