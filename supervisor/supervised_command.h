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

// One command in a sandbox: the task's own, a check, or an `exec`. It has its streams and its
// filter's listener, and knows how the command ended.
class SupervisedCommand {
 public:
  struct Hooks {
    EventLoop::Callback on_paused = [] {};
    EventLoop::Callback on_cleared = [] {};  // Or it rests. The command waits for proceed().
    EventLoop::Callback on_proceeded = [] {};
    EventLoop::Callback on_over = [] {};  // The command has ended, or its parent has.
    std::function<void(const Error&)> on_failure;
    // Given the sandbox's root, before anything runs. What it throws is a refusal.
    std::function<void(int)> on_confined = [](int) {};
  };

  // Sends the command. `client` may be null.
  SupervisedCommand(EventLoop& loop, sandbox::CommandLink& link, const protocol::LaunchSpec& spec,
                    Audit& audit, const protocol::Command& command, Streams::Options streams,
                    Channel* client, Hooks hooks, int loop_link = -1);

  // Blocks, so it is only for a sandbox in which nothing untrusted runs yet. Throws a refusal.
  void await_start();
  // From here on the loop takes the link's events.
  void watch();
  // Takes what the link still holds, and the last output.
  void settle();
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
