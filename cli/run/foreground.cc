#include "cli/run/foreground.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/console.h"
#include "base/os/process.h"
#include "cli/terminal/keyboard.h"

namespace stockade::cli {
namespace {

// One that the caller ignores, as nohup does, stays ignored.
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

Foreground::Foreground(Channel& supervisor, CallerTerminal& terminal, bool tells_nothing)
    : supervisor_(supervisor),
      terminal_(terminal),
      tells_nothing_(tells_nothing),
      signals_(receive_signals(signals_to_handle())) {}

// If an error is unwinding, this ends the task, and with it the threads that copy its output.
Foreground::~Foreground() {
  shutdown(supervisor_.fd(), SHUT_WR);
  if (quiet_) quiet_.unlock();
}

std::optional<Message> Foreground::await_end(
    const std::function<void(const Message&)>& on_started) {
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
    if (quiet_ && !prompt_.is_up()) quiet_.unlock();
    if (input_ && !prompt_.is_up()) input_->advance();
    if (ready[1].revents) hear_signal();
    if (ready[0].revents) {
      std::optional<Message> message = supervisor_.receive();
      const std::string type = message ? message->type : "";
      if (type == protocol::reply::kStreams) {
        connect_streams(*message);
      } else if (type == protocol::reply::kStarted) {
        on_started(*message);
      } else if (type == protocol::reply::kQuestion) {
        show(message->body["question"]);
      } else if (type == protocol::reply::kNews) {
        if (!tells_nothing_) tell(message->body["text"].text());
      } else if (type == protocol::reply::kStopped) {
        command_is_stopped_ = true;
      } else {
        return message;
      }
    }
    if (command_is_stopped_) suspend_if_asked();
  }
}

void Foreground::connect_streams(Message& streams) {
  const auto take = [&](const char* name) {
    const Value& index = streams.body[name];
    return index.is_null() ? Fd() : streams.take_fd(index.as<size_t>());
  };
  keyboard_ = take(protocol::stream::kKeyboard);
  if (keyboard_) terminal_.copy_size_to(keyboard_.get());
  if (keyboard_ && terminal_.stdio().is_terminal[0]) {
    input_ = std::make_unique<KeyboardRelay>(terminal_, duplicate(keyboard_.get()),
                                             KeyboardRelay::Pty::kOwn);
  } else if (Fd writer = take(protocol::stream::kInput)) {
    input_ = std::make_unique<PipeRelay>(Pipe{take(protocol::stream::kUnread), std::move(writer)});
  }
  outputs_.emplace_back(take(protocol::stream::kOutput), STDOUT_FILENO, screen_, terminal_);
  outputs_.emplace_back(take(protocol::stream::kError), STDERR_FILENO, screen_, terminal_);
  outputs_.emplace_back(take(protocol::stream::kScreen), terminal_.screen(), screen_, terminal_);
}

void Foreground::show(const Value& question) {
  if (!quiet_) quiet_.lock();
  prompt_.show(question);
  if (prompt_.is_up()) return;
  quiet_.unlock();
  if (input_) input_->advance();
}

void Foreground::hear_signal() {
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

// Only at the caller's word, or a task could stop its caller. A key that went straight to the task
// has not stopped the rest of the caller's job, as the terminal would have.
void Foreground::suspend_if_asked() {
  const bool was_typed = input_ && input_->take_typed(VSUSP);
  if (!std::exchange(asked_to_suspend_, false) && !was_typed) return;
  sigset_t pending;
  if (!was_typed && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT))
    return;  // Too late.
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
  supervisor_.send(protocol::request::kSignal, {{"number", signal}});
}

std::optional<Error> Foreground::finish() {
  if (quiet_) quiet_.unlock();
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
  if (has_lost_line && !tells_nothing_) tell_of_lost_line();
  return failure;
}

}  // namespace stockade::cli
