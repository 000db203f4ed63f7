#pragma once

#include <string>

#include "launcher/monitor.h"
#include "launcher/service/broker_context.h"
#include "protocol/service_jobs.h"

namespace stockade::launcher {

// The parent of one worker of the service. Under root, a caller's worker has only the rights of the
// caller's user.
class WorkerMonitor : public Monitor {
 public:
  WorkerMonitor(const BrokerContext& context, const protocol::CallerTable& caller_table,
                const protocol::CallerRights& caller, protocol::Job job);

  // Returns the worker's exit code. If the worker needs no confinement, this process becomes it.
  // `front` is the channel of a call, and is empty for a task.
  int run(Channel front);

  broker::TaskId::Reply answer(const broker::TaskId& request);
  broker::Accept::Reply answer(const broker::Accept& request);
  broker::Done answer(const broker::Withdrawn& request);
  static broker::EmptyWorkspace::Reply answer(const broker::EmptyWorkspace& request);
  broker::OpenSetting::Reply answer(const broker::OpenSetting& request);
  broker::RunForSecret::Reply answer(const broker::RunForSecret& request);

 private:
  void check_allowed(std::string_view type) override;
  bool answer_own(Channel& client, Message& message) override;
  protocol::RunRequest vet(const protocol::RunRequest& asked,
                           const std::string& image_folder) const override;

  SiblingProgram::Child start_worker() const;
  const protocol::Sources& sources() const {
    return is_for_task() ? caller_.for_tasks : caller_.for_calls;
  }
  bool is_for_task() const { return job_.kind == protocol::Job::Kind::kTask; }

  const BrokerContext& context_;
  const protocol::CallerTable& caller_table_;
  const protocol::CallerRights& caller_;
  protocol::Job job_;
  bool has_used_queue_place_ = false;
  bool has_asked_for_folder_ = false;
};

}  // namespace stockade::launcher
