#pragma once

#include <memory>
#include <optional>

#include "base/os/process.h"
#include "protocol/launch_spec.h"
#include "sandbox/command_link.h"
#include "store/result.h"
#include "supervisor/held_calls.h"
#include "supervisor/streams.h"

namespace stockade::supervisor {

// The supervisor's side of one command in a sandbox: the task's own, a check, or an `exec`. It
// relays the command's streams, answers its held system calls, and learns how it ended.
class SupervisedCommand {
 public:
  struct Hooks {
    EventLoop::Callback on_paused = [] {};
    // The set-up, or a repeatable command, exited with 0. Nothing runs until proceed().
    EventLoop::Callback on_succeeded = [] {};
    // The command has started after proceed().
    EventLoop::Callback on_proceeded = [] {};
    EventLoop::Callback on_over = [] {};  // The command has ended, or its parent has.
    std::function<void(const Error&)> on_failure;
    // Is given the sandbox's root, before anything runs. An exception from it refuses the task.
    std::function<void(int)> on_confined = [](int) {};
  };

  // Asks init or the exec reaper to start the command. `client` may be null.
  SupervisedCommand(EventLoop& loop, sandbox::CommandLink& link, const protocol::LaunchSpec& spec,
                    Audit& audit, const protocol::Command& command, Streams::Options streams,
                    Channel* client, Hooks hooks, int loop_link = -1);

  // Waits until the command is confined, or throws the reason that it cannot be. This blocks, so
  // use it only while nothing untrusted runs in the sandbox.
  void await_start();
  // Has the event loop read the link's messages from now on.
  void watch();
  // Reads the link's last messages, and the command's last output.
  void finish_reading();
  void forget_client() { client_ = nullptr; }

  void proceed(const std::vector<std::string>& variables = {}) {
    exit_.reset();
    link_.send(protocol::to_init::Proceed{variables});
  }
  bool is_setting_up() const { return is_setting_up_; }
  void signal(int signal);
  Streams& streams() { return streams_; }
  bool has_started() const { return held_calls_ != nullptr; }
  int root() const { return root_.get(); }  // The sandbox's "/".
  pid_t parent() const { return parent_; }  // As the task sees it.
  bool has_landlock() const { return has_landlock_; }
  const std::optional<Exit>& exit() const { return exit_; }
  std::vector<store::Denial> denials() const {
    return held_calls_ ? held_calls_->denials() : std::vector<store::Denial>();
  }
  bool has_no_processes() const {
    return streams_.is_closed() && (!held_calls_ || held_calls_->is_done());
  }

  // Sets the status and reason of a command that ended by itself.
  void describe_exit(store::Result& result) const;

 private:
  std::vector<std::string> arguments() const {
    return is_setting_up_ ? command_.setup_arguments() : command_.arguments;
  }
  bool take_event();
  void take_start(const protocol::from_init::Started& started);
  void take_events();
  void receive();

  EventLoop& loop_;
  sandbox::CommandLink& link_;
  const protocol::LaunchSpec& spec_;
  Audit& audit_;
  protocol::Command command_;
  Streams streams_;
  Channel* client_;
  Hooks hooks_;
  std::unique_ptr<HeldCalls> held_calls_;
  std::unique_ptr<Watch> watch_;
  Fd root_;
  std::optional<Exit> exit_;
  pid_t parent_ = 0;
  int exec_error_ = 0;
  bool is_setting_up_;
  bool has_landlock_ = false;
  bool client_knows_of_stop_ = false;
};

}  // namespace stockade::supervisor
