#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "base/os/channel.h"
#include "cli/run/prompt.h"
#include "cli/terminal/input.h"
#include "cli/terminal/output.h"
#include "cli/terminal/terminal.h"
#include "engine/run/launch.h"

namespace stockade::cli {

// Makes a task behave like a command that the caller ran directly: streams, signals, job control.
class Foreground {
 public:
  Foreground(Channel& supervisor, CallerTerminal& terminal, bool tells_nothing);
  ~Foreground();

  // Returns the supervisor's last message; empty if it died.
  std::optional<Message> await_end(const std::function<void(const Message&)>& on_started);
  // Waits for the caller to take the last output. From here on, signals act on this process.
  std::optional<Error> finish();
  // For a command that died of SIGINT. If Ctrl-C sent it, this process dies of it too, which is how
  // a shell knows to stop its loop or script.
  void pass_on_interrupt();

 private:
  void connect_streams(Message& streams);
  void show(const Value& question);
  void hear_signal();
  void suspend_if_asked();
  void signal_task(int signal);

  Channel& supervisor_;
  CallerTerminal& terminal_;
  bool tells_nothing_;
  Prompt prompt_{supervisor_, terminal_};
  std::shared_mutex
      screen_;  // Held alone while a question is up, so that the task cannot draw over it.
  std::unique_lock<std::shared_mutex> quiet_{screen_, std::defer_lock};
  Fd signals_;
  Fd keyboard_;
  bool asked_to_suspend_ = false;
  bool command_is_stopped_ = false;
  bool was_interrupted_ = false;
  std::unique_ptr<InputRelay> input_;
  std::list<OutputRelay> outputs_;
};

// OLD BEGIN
using engine::result_in;
// OLD END

}  // namespace stockade::cli
