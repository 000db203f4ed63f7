#pragma once

#include <string>

#include "engine/remote/remote_broker.h"
#include "protocol/service_jobs.h"
#include "service/worker/service_broker.h"

namespace stockade::service {

// The broker of a confined worker, which also asks its monitor about the queue and the operator's
// settings.
class MonitorLink : public ServiceBroker, public engine::RemoteBroker {
 public:
  MonitorLink(Fd monitor, const protocol::Job& job)
      : RemoteBroker(std::move(monitor), job.service.home.state, job.real_state) {}

  Fd open_setting(const std::string& path) const override;
  std::string run_for_secret(const std::string& command, const std::string& directory,
                             const Caller& user) const override;

  // ServiceBroker.
  std::string task_id(const store::QueueStore& queue, const std::string& caller,
                      const std::string& key) const override;
  bool accept(const store::QueueStore& queue, const store::QueueEntry& entry,
              const std::string& key) const override;
  void announce_withdrawal(const std::string& id) const override;
  std::string empty_workspace() const override;
  uid_t service_uid() const override { return 0; }
};

}  // namespace stockade::service
