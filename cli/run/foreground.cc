#include "cli/run/foreground.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <utility>
#include <vector>

#include "base/console.h"
#include "base/os/process.h"
#include "cli/terminal/keyboard.h"

namespace stockade::cli {
namespace {

// A signal that the caller ignores, as nohup ignores SIGHUP, stays ignored.
std::vector<int> signals_to_handle() {
  std::vector<int> signals = {SIGWINCH, SIGCONT};
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP}) {
    struct sigaction action{};
    check(sigaction(signal, nullptr, &action), "look at a signal");
    if (action.sa_handler != SIG_IGN) signals.push_back(signal);
  }
  return signals;
}

bool is_from_key(const signalfd_siginfo& delivered) {
  const uint32_t signal = delivered.ssi_signo;
  return delivered.ssi_code == SI_KERNEL &&
         (signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP);
}

}  // namespace

Foreground::Foreground(Channel& supervisor, CallerTerminal& terminal, bool is_quiet)
    : supervisor_(supervisor),
      terminal_(terminal),
      is_quiet_(is_quiet),
      signals_(receive_signals(signals_to_handle())) {}

// If an error is unwinding, this ends the task, and with it the threads that copy its output.
Foreground::~Foreground() {
  shutdown(supervisor_.fd(), SHUT_WR);
  if (screen_held_) screen_held_.unlock();
}

std::optional<Message> Foreground::await_end(
    const std::function<void(const protocol::reply::Started&)>& on_started) {
  for (;;) {
    InputRelay::Interest input;
    if (input_) input = input_->interest();
    if (prompt_.is_up()) input = {.first = {STDIN_FILENO, POLLIN, 0}};
    std::vector<pollfd> ready = {
        {supervisor_.fd(), POLLIN, 0}, {signals_.get(), POLLIN, 0}, input.first, input.second};
    for (const OutputRelay& output : outputs_) ready.push_back(output.interest());
    check(retry([&] { return poll(ready.data(), ready.size(), input.timeout_ms); }),
          "wait for the task");

    auto next = ready.begin() + 4;
    for (OutputRelay& output : outputs_) output.advance(next++->revents);
    if (prompt_.is_up() && ready[2].revents) prompt_.read_answer();
    if (screen_held_ && !prompt_.is_up()) screen_held_.unlock();
    if (input_ && !prompt_.is_up()) input_->advance();
    if (ready[1].revents) handle_signal();
    if (ready[0].revents) {
      std::optional<Message> message = supervisor_.receive();
      const bool is_progress =
          message &&
          protocol::dispatch(
              *message, [&](const protocol::reply::Streams& streams) { connect_streams(streams); },
              [&](const protocol::reply::Started& started) { on_started(started); },
              [&](const protocol::reply::FirstQuestion& open) { show_question(open.question); },
              [&](const protocol::reply::Progress& progress) {
                if (!is_quiet_) tell(progress.text);
              },
              [&](const protocol::reply::Stopped&) { command_is_stopped_ = true; });
      if (!is_progress) return message;
    }
    if (command_is_stopped_) suspend_if_asked();
  }
}

void Foreground::connect_streams(const protocol::reply::Streams& streams) {
  claim_stdout();
  keyboard_ = streams.keyboard.take();
  if (keyboard_) terminal_.copy_size_to(keyboard_.get());
  if (keyboard_ && terminal_.stdio().is_terminal[0]) {
    input_ = std::make_unique<KeyboardRelay>(terminal_, duplicate(keyboard_.get()),
                                             KeyboardRelay::Pty::kOwn);
  } else if (Fd writer = streams.input.take()) {
    input_ = std::make_unique<PipeRelay>(Pipe{streams.unread.take(), std::move(writer)});
  }
  outputs_.emplace_back(streams.output.take(), STDOUT_FILENO, screen_, terminal_);
  outputs_.emplace_back(streams.error.take(), STDERR_FILENO, screen_, terminal_);
  outputs_.emplace_back(streams.screen.take(), terminal_.screen(), screen_, terminal_);
}

void Foreground::show_question(const std::optional<protocol::Question>& question) {
  if (!screen_held_) screen_held_.lock();
  prompt_.show(question);
  if (prompt_.is_up()) return;
  screen_held_.unlock();
  if (input_) input_->advance();
}

void Foreground::handle_signal() {
  signalfd_siginfo delivered{};
  if (read(signals_.get(), &delivered, sizeof delivered) < 0) return;
  const int signal = static_cast<int>(delivered.ssi_signo);
  if (keyboard_ && (signal == SIGWINCH || signal == SIGCONT))
    terminal_.copy_size_to(keyboard_.get());
  if (signal == SIGTSTP || signal == SIGCONT) asked_to_suspend_ = signal == SIGTSTP;
  if (signal == SIGINT && delivered.ssi_code == SI_KERNEL) was_interrupted_ = true;
  if (input_ && is_from_key(delivered)) input_->discard_unread();
  if (signal != SIGWINCH) signal_task(signal);
}

// This process stops only if the caller asked for that, or a task could stop its caller at will.
// A Ctrl-Z that went straight to the task's pty has not reached the rest of the caller's job, so
// then the whole process group is stopped.
void Foreground::suspend_if_asked() {
  const bool was_typed = input_ && input_->take_typed(VSUSP);
  if (!std::exchange(asked_to_suspend_, false) && !was_typed) return;
  sigset_t pending;
  if (!was_typed && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT))
    return;  // The caller has already asked to continue.
  terminal_.restore();
  kill(was_typed ? 0 : getpid(), SIGTSTP);
  mask_signals(SIG_UNBLOCK, {SIGTSTP});
  mask_signals(SIG_BLOCK, {SIGTSTP});
  terminal_.take_keys();
  signal_task(SIGCONT);
}

void Foreground::pass_on_interrupt() {
  const bool was_typed = input_ && input_->take_typed(VINTR);
  if (was_typed || was_interrupted_) kill(was_typed ? 0 : getpid(), SIGINT);
}

void Foreground::signal_task(int signal) {
  if (signal == SIGCONT) command_is_stopped_ = false;
  protocol::send(supervisor_, protocol::request::Signal{signal});
}

std::optional<Error> Foreground::finish() {
  if (screen_held_) screen_held_.unlock();
  // A signal that came as the task was ending was meant for the task.
  for (signalfd_siginfo late{}; read(signals_.get(), &late, sizeof late) > 0;) {
    if (input_ && is_from_key(late)) input_->discard_unread();
  }
  // A pager may keep the rest of the output waiting, and needs the terminal as it was.
  if (!terminal_.is_interactive()) terminal_.restore();
  const bool has_lost_line = input_ && input_->finish();
  mask_signals(SIG_UNBLOCK, signals_to_handle());
  std::optional<Error> failure;
  for (OutputRelay& output : outputs_) {
    if (std::optional<Error> error = output.finish()) failure = std::move(error);
  }
  terminal_.restore();
  if (has_lost_line && !is_quiet_) tell_of_lost_line();
  return failure;
}

}  // namespace stockade::cli
