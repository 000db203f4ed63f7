#pragma once

#include <optional>
#include <string>

#include "protocol/control.h"
#include "store/store.h"

namespace stockade::supervisor {

// Reserves a request's --name and --key against other supervisors. It holds the store's index lock
// from before the task is made until publish().
class Admission {
 public:
  // Throws if a live task has the name, or if a different request has used the key.
  Admission(const store::Store& store, const protocol::RunRequest& request,
            const std::string& policy_digest);

  const std::string& request_digest() const { return request_digest_; }
  // The id of the task that the same key and request have made already, if there is one.
  const std::optional<std::string>& earlier_task() const { return earlier_task_; }
  // Points the name, the key and "last" at the task, and releases the lock.
  void publish(const std::string& id);

 private:
  const store::Store& store_;
  const protocol::RunRequest& request_;
  std::string request_digest_;
  Fd lock_;
  std::optional<std::string> earlier_task_;
};

}  // namespace stockade::supervisor
