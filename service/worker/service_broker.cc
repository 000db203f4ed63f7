#include "service/worker/service_broker.h"

#include "store/empty_workspace.h"

namespace stockade::service {

std::string ServiceBroker::task_id(const store::QueueStore& queue, const std::string& caller,
                                   const std::string& key) const {
  return queue.id_for(caller, key);
}

bool ServiceBroker::accept(const store::QueueStore& queue, const store::QueueEntry& entry,
                           const std::string&) const {
  const bool is_new = queue.accept(entry);
  if (is_new) store::QueueStore::announce(queue_events_, entry.id, entry.caller);
  return is_new;
}

void ServiceBroker::announce_withdrawal(const std::string& id) const {
  store::QueueStore::announce(queue_events_, id);
}

std::string ServiceBroker::empty_workspace() const {
  return store::empty_workspace();
}

}  // namespace stockade::service
