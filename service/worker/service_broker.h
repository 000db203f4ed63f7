#pragma once

#include <unistd.h>

#include <string>

#include "engine/broker.h"
#include "store/queue_store.h"

namespace stockade::service {

// An engine::Broker with the privileged steps that only the service takes. This class takes them
// itself, for a worker that has the service's own rights. A confined worker uses MonitorLink.
class ServiceBroker : public virtual engine::Broker {
 public:
  // `queue_events` is that of protocol::StartJob, and is borrowed.
  explicit ServiceBroker(int queue_events = -1) : queue_events_(queue_events) {}

  // The same caller and idempotency key always give the same id.
  virtual std::string task_id(const store::QueueStore& queue, const std::string& caller,
                              const std::string& key) const;
  // Queues the entry whose id came from `key`, and tells the launcher. Returns false if the entry
  // is there already.
  virtual bool accept(const store::QueueStore& queue, const store::QueueEntry& entry,
                      const std::string& key) const;
  // Tells the launcher that a task has left the queue without starting.
  virtual void announce_withdrawal(const std::string& id) const;
  virtual std::string empty_workspace() const;
  virtual uid_t service_uid() const { return getuid(); }  // Who owns that workspace.

 private:
  int queue_events_;
};

}  // namespace stockade::service
