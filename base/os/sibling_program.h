#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/os/channel.h"
#include "base/os/process.h"

namespace stockade {

// Starts another of Stockade's programs, with a channel at kChannelFd. The constructor opens the
// program's file, so a later upgrade does not change which version is started.
class SiblingProgram {
 public:
  struct Child {
    Process process;
    Channel channel;
  };

  explicit SiblingProgram(const char* name);

  // Starts the program as a child that dies with this process. `prepare` runs in the child before
  // the exec. If it throws, the error arrives on the channel.
  Child start(const std::function<void()>& prepare,
              const std::vector<std::string>& environment = {}) const;
  // Replaces this process with the program, and gives it `socket` for its channel.
  int execute(int socket, const std::vector<std::string>& environment) const;

 private:
  const char* name_;
  Fd file_;
};

// Takes on the ids and groups of `user`, but sets the real and saved uids to `real`, which may be
// the user's own. A process that leaves uid 0 loses every capability.
void become(const Caller& user, uid_t real);
// Sets no_new_privs, and first changes to the uid and gid `own_id` if one is given. It is for a
// program that needs no user's files.
void give_up_privilege(std::optional<uid_t> own_id);

// Returns this process's environment, as NAME=VALUE entries.
std::vector<std::string> whole_environment();

}  // namespace stockade
