#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "base/os/channel.h"
#include "cli/run/prompt.h"
#include "cli/terminal/input.h"
#include "cli/terminal/output.h"
#include "cli/terminal/terminal.h"
#include "protocol/control.h"

namespace stockade::cli {

// Makes a task behave like a command that the caller ran directly: streams, signals, job control.
class Foreground {
 public:
  Foreground(Channel& supervisor, CallerTerminal& terminal, bool is_quiet);
  ~Foreground();

  // Relays until the command ends. Returns the supervisor's last message, or nothing if the
  // supervisor died.
  std::optional<Message> await_end(
      const std::function<void(const protocol::reply::Started&)>& on_started);
  // Waits for the caller to take the last output, and returns the error if some of it was lost.
  // From here on, signals act on this process.
  std::optional<Error> finish();
  // Call this if the command died of SIGINT. If Ctrl-C sent the signal, this process dies of it
  // too, which is how a shell knows to stop its loop or script.
  void pass_on_interrupt();

 private:
  void connect_streams(const protocol::reply::Streams& streams);
  void show_question(const std::optional<protocol::Question>& question);
  void handle_signal();
  void suspend_if_asked();
  void signal_task(int signal);

  Channel& supervisor_;
  CallerTerminal& terminal_;
  bool is_quiet_;
  Prompt prompt_{supervisor_, terminal_};
  // Locked exclusively while a question is shown, so that the task cannot draw over the question.
  std::shared_mutex screen_;
  std::unique_lock<std::shared_mutex> screen_held_{screen_, std::defer_lock};
  Fd signals_;
  Fd keyboard_;
  bool asked_to_suspend_ = false;
  bool command_is_stopped_ = false;
  bool was_interrupted_ = false;
  std::unique_ptr<InputRelay> input_;
  std::list<OutputRelay> outputs_;
};

}  // namespace stockade::cli
