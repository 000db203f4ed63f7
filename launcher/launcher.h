#pragma once

#include <chrono>
#include <memory>

#include "launcher/broker_context.h"
#include "launcher/callers.h"
#include "launcher/queue.h"
#include "store/result.h"

namespace stockade::launcher {

// It knows who is calling and whose task is next, and starts a worker for each call and each
// running task. It reads nothing from a network, and no file that a user wrote.
class Launcher {
 public:
  // The front is given `fds`.
  Launcher(const protocol::ServiceSpec& service_spec, std::vector<Fd> fds);

  // Returns when it is told to stop, or the front has gone.
  void run();

 private:
  struct Child {
    enum class Kind : uint8_t { kOther, kCreation, kTask, kPruning } kind;
    std::string caller;
    std::string id;  // Of a task.
  };

  void take_up_queue();
  void admit(Message call);
  void hear_news();
  void reap();
  void start_tasks();
  void start_task(const Queue::Entry& entry);
  void fork_child(Child child, const std::function<int()>& work);

  BrokerContext context_;
  Callers callers_{context_.service_spec, context_.worker};
  Queue queue_;
  Fd signals_ = receive_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP});
  SiblingProgram::Child front_;
  std::map<pid_t, Child> children_;
  std::map<std::string, uint64_t> calls_;  // Under way, by caller.
  std::chrono::steady_clock::time_point next_pruning_;
};

}  // namespace stockade::launcher
