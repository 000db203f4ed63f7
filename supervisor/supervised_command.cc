#include "supervisor/supervised_command.h"

#include <cstring>

namespace stockade::supervisor {

SupervisedCommand::SupervisedCommand(EventLoop& loop, sandbox::CommandLink& link,
                                     const protocol::LaunchSpec& spec, Audit& audit,
                                     const protocol::Command& command, Streams::Options streams,
                                     Channel* client, Hooks hooks, int loop_link)
    : loop_(loop),
      link_(link),
      spec_(spec),
      audit_(audit),
      command_(command),
      streams_(loop, std::move(streams)),
      client_(client),
      hooks_(std::move(hooks)),
      is_setting_up_(!command.setup.empty()) {
  std::vector<int> fds = streams_.task_ends();
  if (command.has_link) fds.push_back(loop_link);
  link_.spawn(command, fds);
}

void SupervisedCommand::await_start() {
  if (!take_event() || !has_started())
    throw Error("the task's init ended before its command started");
}

void SupervisedCommand::watch() {
  set_nonblocking(link_.channel().fd());
  watch_ = std::make_unique<Watch>(loop_, link_.channel().fd());
  watch_->when_readable([this] { receive(); });
}

void SupervisedCommand::receive() {
  take_events();
  if (link_.channel().at_end() || (exit_ && !command_.is_repeatable)) return hooks_.on_over();
  watch_->when_readable([this] { receive(); });
}

// A command that is stopped over and over must not keep the loop from its timers.
void SupervisedCommand::take_events() {
  constexpr int kMostAtOnce = 1000;
  try {
    for (int taken = 0; taken < kMostAtOnce && take_event(); ++taken) {
    }
  } catch (const Error& error) {
    hooks_.on_failure(error);
  }
}

bool SupervisedCommand::take_event() {
  namespace from_init = protocol::from_init;
  std::optional<Message> message = link_.channel().receive();
  if (!message) return false;
  const bool is_known = protocol::dispatch(
      *message, [this](const from_init::Started& started) { take_start(started); },
      [this](from_init::ExecFailed failed) { exec_error_ = failed.code; },
      [this](from_init::Succeeded) {
        if (!is_setting_up_) exit_ = {.code = 0};
        hooks_.on_succeeded();
      },
      [this](from_init::Stopped) {
        if (client_ && !std::exchange(client_knows_of_stop_, true))
          protocol::send(*client_, protocol::reply::Stopped{});
      },
      [this](from_init::Paused) { hooks_.on_paused(); },
      [this](const from_init::Exited& exited) { exit_ = {exited.code, exited.signal}; });
  if (!is_known) throw failure_in(*message);
  return true;
}

// Comes first for the set-up, if there is one, and then for each start of the command.
void SupervisedCommand::take_start(const protocol::from_init::Started& started) {
  const bool is_first = !has_started();
  if (is_first) hooks_.on_confined(started.root.get());
  is_setting_up_ = is_setting_up_ && is_first;
  FirstExec first_exec{started.program, arguments(), command_.directory};
  held_calls_ = std::make_unique<HeldCalls>(loop_, started.held_calls.take(), spec_, audit_,
                                            std::move(first_exec), held_calls_.get());
  if (!is_first) return hooks_.on_proceeded();
  has_landlock_ = started.has_landlock;
  parent_ = started.parent;
  root_ = started.root.take();
  streams_.start(started.terminal ? started.terminal->take() : Fd(), client_);
}

void SupervisedCommand::finish_reading() {
  root_.close();
  watch_.reset();
  set_nonblocking(link_.channel().fd());
  take_events();
  try {
    streams_.drain();
  } catch (const Error& error) {
    hooks_.on_failure(error);
    streams_.drain();
  }
}

void SupervisedCommand::signal(int signal) {
  if (signal == SIGCONT) client_knows_of_stop_ = false;
  link_.signal(signal);
}

void SupervisedCommand::describe_exit(store::Result& result) const {
  const Exit& exit = exit_.value();
  result.status = exit.signal ? store::Status::kSignaled : store::Status::kExited;
  result.exit_code = exit.code;
  result.signal = exit.signal;
  if (exec_error_ != 0) {
    result.command_started = false;
    result.reason = Error::from_errno(exec_error_, "run " + arguments().at(0)).what();
  } else if (exit.signal) {
    const char* name = sigabbrev_np(*exit.signal);
    result.reason = format("the command was ended by signal {}{}", *exit.signal,
                           name ? format(" (SIG{})", name) : "");
  } else {
    result.reason = format("the command exited with {}", exit.code.value_or(0));
  }
  if (!is_setting_up_) return;
  result.status = store::Status::kError;
  result.reason = "the set-up failed: " + result.reason;
  result.cure = "see its output; it reaches more hosts with --setup-allow";
}

}  // namespace stockade::supervisor
