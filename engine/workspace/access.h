#pragma once

#include <memory>

#include "base/os/caller.h"
#include "base/os/channel.h"
#include "base/os/process.h"

namespace stockade::engine {

// Gives a new file the owner, group, ACL and user attributes of the file that it replaces, so that
// the same people can use it. If the caller may not give it that owner or group, an ACL entry keeps
// their rights.
//
// A child process does the work. Make the copier before a Review, because a Review puts an ordinary
// user's process into a user namespace, where no other user or group can be named.
class AccessCopier {
 public:
  explicit AccessCopier(const Caller& caller);

  // Returns a file's access, as text that can be stored. Either descriptor may be O_PATH.
  std::string read(int model);
  // Gives `target` that access, and then sets `mode` as chmod would.
  void write(const std::string& access, int target, mode_t mode);

 private:
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Process> child_;
};

}  // namespace stockade::engine
