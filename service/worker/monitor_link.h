#pragma once

#include "base/os/broker_client.h"
#include "protocol/service_jobs.h"

namespace stockade::service {

// A worker's end of the line to its monitor.
class MonitorLink : public BrokerClient {
 public:
  MonitorLink(Channel& line, const protocol::Job& job) : line_(line), job_(job) {}

  Message ask(std::string_view request, Object body, const std::vector<int>& fds) override;
  long open(long own_attempt, int directory, const std::string& path, int flags) override;
  void replace(int directory, const std::string& name, std::string_view bytes) override;
  void remove(int directory, const std::string& name) override;

 private:
  Channel& line_;
  const protocol::Job& job_;
};

}  // namespace stockade::service
