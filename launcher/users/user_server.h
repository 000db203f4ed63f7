#pragma once

#include <memory>
#include <string>

#include "base/os/channel.h"
#include "base/os/process.h"
#include "protocol/launcher.h"
#include "sandbox/cgroup/shared.h"

namespace stockade::launcher {

// Owns the process that forks one user's monitors. That process is in the user's cgroup, so all
// that is done for the user counts against their ceilings, and no start waits to be moved there.
// It keeps a monitor and a supervisor ready. Monitors and tasks that have begun outlive it.
class UserServer {
 public:
  UserServer(uid_t uid, const protocol::launcher::Ceilings& ceilings,
             const protocol::launcher::Start& settings);

  const protocol::launcher::Ceilings& ceilings() const { return ceilings_; }
  bool has_ended() const { return is_readable(process_->fd()); }
  // Throws kBusy if the process is not taking connections.
  void take(int connection);

 private:
  protocol::launcher::Ceilings ceilings_;
  std::unique_ptr<sandbox::SharedCgroup> cgroup_;  // Removed after the process has ended.
  std::unique_ptr<Process> process_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace stockade::launcher
