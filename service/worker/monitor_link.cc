#include "service/worker/monitor_link.h"

#include "base/json.h"
#include "protocol/broker.h"

namespace stockade::service {

namespace broker = protocol::broker;

Fd MonitorLink::open_setting(const std::string& path) const {
  return ask(broker::OpenSetting{path}).content.take();
}

std::string MonitorLink::run_for_secret(const std::string& command, const std::string&,
                                        const Caller&) const {
  return ask(broker::RunForSecret{command}).content;
}

std::string MonitorLink::task_id(const store::QueueStore&, const std::string&,
                                 const std::string& key) const {
  return ask(broker::TaskId{key}).content;
}

bool MonitorLink::accept(const store::QueueStore&, const store::QueueEntry& entry,
                         const std::string& key) const {
  return ask(broker::Accept{key, entry.created, entry.request_digest,
                            sealed_file("request", to_byte_json(entry.request))})
      .content;
}

void MonitorLink::announce_withdrawal(const std::string& id) const {
  ask(broker::Withdrawn{id});
}

std::string MonitorLink::empty_workspace() const {
  return ask(broker::EmptyWorkspace{}).content;
}

}  // namespace stockade::service
