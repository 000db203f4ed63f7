#pragma once

#include <string>

#include "engine/broker.h"
#include "engine/tasks/tasks.h"
#include "store/files/inside.h"
#include "store/queue_store.h"

namespace stockade::service {

// An engine::Broker with the privileged steps that only the service takes. This class takes them
// itself, for a worker that has the service's own rights. A confined worker uses MonitorLink.
class ServiceBroker : public engine::Broker {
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

  // As the engine's functions of the same names. A live task's files are opened as the task's own
  // user, which takes root.
  virtual store::Fetched read_task_file(const engine::Tasks& tasks, const store::TaskRecord& record,
                                        const std::string& path) const;
  virtual void write_task_file(const engine::Tasks& tasks, const store::TaskRecord& record,
                               const std::string& path, int bytes) const;

 private:
  int queue_events_;
};

}  // namespace stockade::service
