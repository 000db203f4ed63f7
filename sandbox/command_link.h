#pragma once

#include <optional>
#include <vector>

#include "base/os/channel.h"
#include "base/os/process.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The supervisor's line to a process that starts one command in a sandbox: init, or a shepherd.
class CommandLink {
 public:
  explicit CommandLink(Fd socket) : channel_(std::move(socket)) {}

  Channel& channel() { return channel_; }

  // `pipes` are those of its stdin, stdout and stderr that are not the terminal.
  void spawn(const Command& command, std::vector<int> pipes);
  // Starts the command, after its set-up or a rest, with these variables besides.
  void proceed(const std::vector<std::string>& variables);
  void signal(int signal);

  struct Event {
    // kStarted: every layer is confirmed, and the command is about to be executed.
    enum class Kind : uint8_t { kStarted, kExecFailed, kSetUp, kStopped, kPaused, kExited } kind;
    Fd held_calls;  // The filter's listener.
    Fd root;
    Fd terminal;  // The pty's master, if the command has one.
    bool landlock = false;
    pid_t parent = 0;
    std::string program;  // Empty if the search found none.
    int error = 0;
    Exit exit;
  };
  // As Channel::receive(). Throws what the other side reports as a failure.
  std::optional<Event> next_event();

 private:
  Channel channel_;
};

}  // namespace stockade::sandbox
