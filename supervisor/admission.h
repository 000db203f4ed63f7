#pragma once

#include <optional>
#include <string>

#include "protocol/control.h"
#include "store/store.h"

namespace stockade::supervisor {

// Holds a request's name and key against other supervisors, from before its task is made until
// the task has started.
class Admission {
 public:
  // Throws if the name is a live task's, or the key another request's.
  Admission(const store::Store& store, const protocol::RunRequest& request,
            const std::string& policy_digest);

  const std::string& request_digest() const { return request_digest_; }
  // The task that this key and request have made already.
  const std::optional<std::string>& earlier_task() const { return earlier_task_; }
  void publish(const std::string& id);

 private:
  const store::Store& store_;
  const protocol::RunRequest& request_;
  std::string request_digest_;
  Fd lock_;
  std::optional<std::string> earlier_task_;
};

}  // namespace stockade::supervisor
