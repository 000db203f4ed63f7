#pragma once

#include <string>

#include "base/os/channel.h"
#include "launcher/caller_view.h"
#include "protocol/broker.h"
#include "protocol/paused_task.h"
#include "protocol/service_jobs.h"

namespace stockade::launcher {

// The parent of one worker. Under root, a caller's worker has only the rights of the caller's user,
// and the monitor does the few things for it that take more: the requests of protocol/broker.h.
// The monitor assumes that the worker has been taken over, and checks every request.
class Monitor {
 public:
  Monitor(const BrokerContext& context, const protocol::CallerTable& caller_table,
          const protocol::CallerRights& caller, protocol::Job job);

  // Returns the worker's exit code. If the worker needs no confinement, this process becomes it.
  // `front` is the channel of a call, and is empty for a task.
  int run(Channel front);

 private:
  SiblingProgram::Child start_worker() const;
  const protocol::Sources& sources() const {
    return is_for_task() ? caller_.for_tasks : caller_.for_calls;
  }
  bool is_for_task() const { return job_.kind == protocol::Job::Kind::kTask; }

  // The rest is in requests.cc.

  // Answers requests. Returns true when the worker sends Done, and false when it has gone.
  bool serve();
  void dispatch(Message& message);
  template <typename Request>
  void decode_and_answer(Message& message);
  // Each throws ENOENT for a task that the caller may not see.
  store::TaskRecord task_named(const std::string& id);
  store::TaskRecord task_to_sync(const std::string& id);
  Channel supervisor_of(const std::string& id);

  // Specialised for each request.
  template <typename Request>
  typename Request::Reply answer(const Request& request);

  const BrokerContext& context_;
  const protocol::CallerTable& caller_table_;
  const protocol::CallerRights& caller_;
  protocol::Job job_;
  Caller worker_user_;
  CallerView view_{context_, caller_};
  bool has_used_queue_place_ = false;
  bool has_asked_for_folder_ = false;
  std::string image_folder_;  // The answer to broker::ImageFolder.
  std::optional<protocol::Snapshot> snapshot_;
  std::optional<protocol::reply::Paused> paused_;  // The job's own task.
  Channel* worker_ = nullptr;
};

}  // namespace stockade::launcher
