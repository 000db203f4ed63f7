#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "launcher/service/broker_context.h"
#include "launcher/service/callers.h"
#include "launcher/service/queue.h"
#include "protocol/service.h"

namespace stockade::launcher {

// The service's long-lived privileged process. It identifies callers, keeps the queue, and forks a
// WorkerMonitor for each call and each running task. It reads nothing from a network, and parses no
// file that a user wrote.
class Launcher {
 public:
  // Starts the front with `for_front`, and takes up the tasks that an earlier launcher left queued.
  Launcher(const protocol::ServiceSpec& service, std::vector<Fd> for_front);

  // Returns on SIGTERM, SIGINT or SIGHUP, or when the front has finished. Throws if the front dies.
  void run();

 private:
  // A process that the launcher has forked. kCreation is a call that has a place in the queue.
  struct Child {
    enum class Kind : uint8_t { kCall, kCreation, kTask, kPruning } kind;
    std::string caller;
    std::string task;
  };

  void take_up_queue();
  void on_call(const protocol::BeginCall& call);
  const protocol::CallerRights& identify(const protocol::BeginCall& call);
  void start_call(const protocol::BeginCall& call, Channel& front);
  void read_queue_events();
  void reap();
  void start_tasks();
  void start_task(const Queue::Entry& entry);
  void fork_child(Child child, const std::function<int()>& work);

  BrokerContext context_;
  Callers callers_{context_.service, context_.worker};
  Queue queue_;
  Fd signals_ = receive_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP});
  SiblingProgram::Child front_;
  std::map<pid_t, Child> children_;
  std::map<std::string, uint64_t> calls_under_way_;  // By caller.
  std::chrono::steady_clock::time_point next_pruning_;
};

}  // namespace stockade::launcher
