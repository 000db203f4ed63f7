#pragma once

#include "client/service/call.h"
#include "common/process.h"

namespace stockade::service {

// The service's privileged part. It knows who is calling and whose task is next, and forks a
// worker for each call and each running task. It reads nothing from a network.
class Launcher {
 public:
  // The front is given `fds`, with `settings`.
  Launcher(const Context& context, Terms terms, const std::string& desk, Object settings,
           std::vector<Fd>&& fds);

  // Returns when it is told to stop, or the front has gone.
  int run();

 private:
  struct Worker {
    enum class Job : uint8_t { kOther, kCreation, kTask, kPruning } job;
    std::string caller;
    std::string id;  // Of a task.
  };

  void take_up_queue();
  void hear_front();
  void admit(Message call);
  void hear_workers();
  void reap();
  void start_tasks();
  void start_task(const Queue::Entry& entry);
  void fork_worker(Worker worker, const std::function<void()>& job);

  Terms terms_;
  Callers callers_;
  Store store_;
  Desk desk_;
  Queue queue_;
  Fd signals_;
  Pipe news_;  // From workers: a line for each ticket that comes, or goes unstarted.
  std::unique_ptr<Channel> front_;
  std::unique_ptr<Process> front_process_;
  std::map<pid_t, Worker> workers_;
  std::map<std::string, uint64_t> calls_;  // Under way, by caller.
  std::chrono::steady_clock::time_point next_pruning_;
};

}  // namespace stockade::service
