#pragma once

#include "protocol/control.h"
#include "protocol/supervisor_link.h"

namespace stockade::protocol {

// Waits for the reply to RunRequest::pauses. Throws the reason if the task was refused before that.
reply::Paused await_pause(SupervisorLink& link);

// A task that never starts, and whose record is gone with this object. Its base is a copy of the
// workspace as it is on the host now, less what its policy hides.
class Snapshot {
 public:
  Snapshot(RunRequest request, const std::vector<int>& files);
  // For one that another process keeps, until `release` is called. That must not throw.
  Snapshot(std::string id, std::function<void()> release)
      : id_(std::move(id)), release_(std::move(release)) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  const std::string& id() const { return id_; }

 private:
  std::optional<SupervisorLink> link_;
  std::string id_;
  std::function<void()> release_;
};

}  // namespace stockade::protocol
