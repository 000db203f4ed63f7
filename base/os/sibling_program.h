#pragma once

#include "base/os/caller.h"
#include "base/os/channel.h"
#include "base/os/process.h"

namespace stockade {

// Another of Stockade's programs, as it was when this was made. It finds a channel at kChannelFd.
class SiblingProgram {
 public:
  struct Child {
    Process process;
    Channel channel;
  };

  explicit SiblingProgram(const char* name);

  // `prepare` runs in the child, and what it throws comes on the channel. The child dies with this
  // process.
  Child start(const std::function<void()>& prepare,
              const std::vector<std::string>& environment = {}) const;
  // In place of this process.
  int execute(int socket, const std::vector<std::string>& environment) const;

 private:
  const char* name_;
  Fd file_;
};

// Leaving uid 0 drops every capability. `real` may be the user's own uid.
void become(const Caller& user, uid_t real);
// For a program that needs nobody's files. Without an id, it keeps the one that it has.
void give_up_privilege(std::optional<uid_t> own_id);

std::vector<std::string> whole_environment();

}  // namespace stockade
