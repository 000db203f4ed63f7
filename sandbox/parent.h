#pragma once

#include <optional>

#include "base/os/channel.h"
#include "sandbox/plan.h"
#include "sandbox/terminal.h"

namespace stockade::sandbox {

// What init and a shepherd both do: start the command that the supervisor names, pass signals to
// it, reap whatever is orphaned, and report the command's end.
class CommandParent {
 public:
  CommandParent(const Plan& plan, Channel& supervisor);
  // For init, once the set-up or a rest is over.
  void start_command(const std::vector<std::string>& variables);

  // Waits for a message that is not a signal for the command. Empty once the command has ended.
  std::optional<Message> next_request();
  // With no command, there is nothing to wait for but the last process.
  void end_when_childless() { ends_when_childless_ = true; }

 private:
  void start(const protocol::Command& command);
  void clear_processes();
  bool reap();

  const Plan& plan_;
  Channel& supervisor_;
  protocol::Command next_;  // Kept while its set-up runs, or if it rests.
  std::vector<Fd> pipes_;
  Fd children_;
  Terminal terminal_;  // Kept open, so that it outlives a command that closes it.
  pid_t command_ = 0;
  bool ends_when_childless_ = false;
};

}  // namespace stockade::sandbox
