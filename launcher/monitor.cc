#include "launcher/monitor.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/links.h"
#include "launcher/ids.h"

namespace stockade::launcher {

Monitor::Monitor(const BrokerContext& context, const protocol::CallerTable& caller_table,
                 const protocol::CallerRights& caller, protocol::Job job)
    : context_(context),
      caller_table_(caller_table),
      caller_(caller),
      job_(std::move(job)),
      worker_user_(caller.user) {
  // It may be that only the task's own user can read or write its workspace.
  if (std::ranges::count(caller_table.workspace_operations, job_.operation) > 0 &&
      view_.owns(job_.task)) {
    if (const auto record = context.store.open_task(job_.task); record && record->is_whole())
      worker_user_ = record->definition().caller;
  }
  job_.service = context.service;
  job_.user = caller.user;
  job_.is_confined =
      geteuid() == 0 && job_.caller != policies::kOperatorName && worker_user_.uid != 0;
  job_.real_state = real_path(context.store.path());
}

SiblingProgram::Child Monitor::start_worker() const {
  std::vector<std::string> environment;
  for (const std::string& name : sources().variables)
    environment.push_back(format("{}={}", name, environment_variable(name.c_str())));
  const auto confine = [&] {
    check(setsid(), "leave the service's terminal");
    check(chdir("/"), "leave the service's directory");
    const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (const int stream : {0, 1, 2}) check(dup2(nothing.get(), stream), "close a stream");
    become(worker_user_, kFirstWorkerId + getppid());
  };
  return context_.worker.start(confine, environment);
}

int Monitor::run(Channel front) {
  protocol::StartJob start{protocol::pack(job_), front.fd()};
  if (!job_.is_confined) {
    if (!is_for_task()) start.queue_events = context_.queue_events.writer.get();
    auto [ours, theirs] = make_socket_pair();
    Channel worker(std::move(ours));
    protocol::send(worker, start);
    worker = Channel(Fd());
    return context_.worker.execute(theirs.get(), whole_environment());
  }
  auto [process, worker] = start_worker();
  worker_ = &worker;
  protocol::send(worker, start);
  front = Channel(Fd());  // Or the front would not notice the worker's end.
  serve();
  return process.wait().code.value_or(1);
}

}  // namespace stockade::launcher
