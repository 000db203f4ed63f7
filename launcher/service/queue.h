#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "protocol/service_jobs.h"

namespace stockade::launcher {

// Decides which queued task starts next. Callers take turns, and each caller's tasks start in the
// order in which they came. This is only in memory: store::QueueStore has the durable queue.
class Queue {
 public:
  struct Entry {
    std::string caller;
    std::string id;
  };
  struct CallerTasks {
    std::deque<std::string> waiting;  // Ids.
    uint64_t running = 0;
    uint64_t arriving = 0;  // Calls under way that may each add a task.
  };

  CallerTasks& tasks_of(const std::string& caller) { return by_caller_[caller]; }
  const std::map<std::string, CallerTasks>& by_caller() const { return by_caller_; }

  // Whether one more task of this caller's would go over the caller's limits, or the service's.
  bool is_full_for(const protocol::CallerRights& caller, const protocol::CallerTable& limits);
  // Takes the next task that the limits allow to start, and counts it as running.
  std::optional<Entry> next(const protocol::CallerTable& limits);
  // Undoes next() for a task that failed to start, so that it is its caller's next again.
  void put_back(const Entry& entry);
  // Drops a waiting task, whoever its caller is.
  void withdraw(const std::string& id);

 private:
  std::map<std::string, CallerTasks> by_caller_;
  std::string last_served_;  // A caller.
};

}  // namespace stockade::launcher
