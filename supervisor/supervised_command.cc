#include "supervisor/supervised_command.h"

#include <cstring>

namespace stockade::supervisor {

Job::Job(EventLoop& loop, sandbox::CommandLink& link, const protocol::LaunchSpec& spec,
         Audit& audit, const sandbox::Command& command, Streams::Options streams, Channel* client,
         Hooks hooks, int loop_link)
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

void Job::await_start() {
  if (!take_event() || !has_started())
    throw Error("the task's init ended before its command started");
}

void Job::watch() {
  set_nonblocking(link_.channel().fd());
  watch_ = std::make_unique<Watch>(loop_, link_.channel().fd());
  watch_->when_readable([this] { hear(); });
}

void Job::hear() {
  take_events();
  if (link_.channel().at_end() || (exit_ && !command_.rests)) return hooks_.on_over();
  watch_->when_readable([this] { hear(); });
}

// A command that is stopped over and over must not keep the loop from its timers.
void Job::take_events() {
  constexpr int kMostAtOnce = 1000;
  try {
    for (int taken = 0; taken < kMostAtOnce && take_event(); ++taken) {
    }
  } catch (const Error& error) {
    hooks_.on_failure(error);
  }
}

bool Job::take_event() {
  using Kind = sandbox::CommandLink::Event::Kind;
  std::optional<sandbox::CommandLink::Event> event = link_.next_event();
  if (!event) return false;
  switch (event->kind) {
    case Kind::kStarted:
      take_start(std::move(*event));
      break;
    case Kind::kExecFailed:
      exec_error_ = event->error;
      break;
    case Kind::kSetUp:
      if (!is_setting_up_) exit_ = {.code = 0};
      hooks_.on_set_up();
      break;
    case Kind::kStopped:
      if (client_ && !std::exchange(client_knows_of_stop_, true))
        client_->send(protocol::reply::kStopped);
      break;
    case Kind::kPaused:
      hooks_.on_paused();
      break;
    case Kind::kExited:
      exit_ = event->exit;
      break;
  }
  return true;
}

// Of the set-up, if there is one, and then of the command.
void Job::take_start(sandbox::CommandLink::Event event) {
  const bool is_first = !has_started();
  if (is_first) hooks_.on_confined(event.root.get());
  is_setting_up_ = is_setting_up_ && is_first;
  Launch launch{std::move(event.program), arguments(), command_.directory};
  held_calls_ = std::make_unique<HeldCalls>(loop_, std::move(event.held_calls), spec_, audit_,
                                            std::move(launch), held_calls_.get());
  if (!is_first) return hooks_.on_proceeded();
  has_landlock_ = event.landlock;
  parent_ = event.parent;
  root_ = std::move(event.root);
  streams_.start(std::move(event.terminal), client_);
}

void Job::settle() {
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

void Job::signal(int signal) {
  if (signal == SIGCONT) client_knows_of_stop_ = false;
  link_.signal(signal);
}

void Job::describe_exit(store::Result& result) const {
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
