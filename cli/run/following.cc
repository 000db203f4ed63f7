#include "cli/run/following.h"

#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <utility>

#include "base/console.h"
#include "base/os/process.h"
#include "cli/terminal/input.h"
#include "cli/terminal/keyboard.h"
#include "cli/terminal/terminal.h"

namespace stockade::cli {
namespace {

// Passes the caller's stdin to an attached task.
class Attachment {
 public:
  explicit Attachment(engine::TaskInput input) : input_(std::move(input)) {
    if (input_.terminal) {
      keyboard_.emplace(terminal_, duplicate(input_.terminal.get()), KeyboardRelay::Pty::kAttached);
    } else if (input_.pipe) {
      // Opened anew, so that a flock on it is not shared with other attached processes.
      unread_ = open_at(AT_FDCWD, proc_path(input_.pipe.get()), O_RDONLY | O_NONBLOCK);
      pipe_.emplace(Pipe{duplicate(unread_.get()), std::move(input_.pipe)});
    }
  }

  // Waits a moment for input, and passes it on. False if the caller asks to leave.
  bool relay_input() {
    if (keyboard_) {
      terminal_.copy_size_to(input_.terminal.get());
      wait_for(*keyboard_);
      keyboard_->advance();
      return !keyboard_->was_asked_to_leave();
    }
    if (pipe_) {
      feed_pipe(*pipe_);
    } else {
      poll(nullptr, 0, engine::kLookForOutputMs);
    }
    return true;
  }

  // Call this when the task has ended.
  void finish(bool quiet) {
    terminal_.restore();
    if (keyboard_ && keyboard_->finish() && !quiet) tell_of_lost_line();
  }

 private:
  static bool wait_for(const InputRelay& relay) {
    const InputRelay::Interest interest = relay.interest();
    std::array<pollfd, 2> ready = {interest.first, interest.second};
    return interest.timeout_ms == 0 ||
           poll(ready.data(), ready.size(), engine::kLookForOutputMs) > 0;
  }

  // The relay consumes the caller's input only after the task has read it. Both steps happen within
  // this call, so that neither a signal nor another attach can come between them.
  void feed_pipe(PipeRelay& relay) {
    using Clock = std::chrono::steady_clock;
    if (!wait_for(relay) && relay.interest().timeout_ms < 0) return;
    if (!lock(unread_.get(), LOCK_EX | LOCK_NB) || is_readable(unread_.get())) {
      lock(unread_.get(), LOCK_UN);
      poll(nullptr, 0, engine::kLookForOutputMs);  // Another caller's input is still unread.
      return;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    const Clock::time_point end =
        Clock::now() + std::chrono::milliseconds(engine::kLookForOutputMs);
    relay.advance();
    while (!relay.has_ended() && Clock::now() < end && wait_for(relay)) relay.advance();
    relay.pause();
    lock(unread_.get(), LOCK_UN);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    if (!relay.has_ended()) return;
    // A caller whose stdin was empty only watches, and leaves the task's input open for others.
    if (relay.has_fed()) input_.end();
    pipe_.reset();
  }

  engine::TaskInput input_;
  CallerTerminal terminal_;
  Fd unread_;  // The end of the pipe that the task reads.
  std::optional<KeyboardRelay> keyboard_;
  std::optional<PipeRelay> pipe_;
};

}  // namespace

void print_log(engine::LogStream stream, std::string_view bytes) {
  if (stream == engine::LogStream::kStdout) {
    print(bytes);
  } else {
    write_all(STDERR_FILENO, bytes);
  }
}

store::Result follow_to_end(const engine::Tasks& tasks, const store::TaskRecord& record) {
  return engine::follow_logs(tasks, record, print_log);
}

std::optional<store::Result> follow_with_input(const engine::Tasks& tasks,
                                               const store::TaskRecord& record, bool quiet) {
  Attachment attachment(engine::attach_to_task(tasks, record));
  std::optional<store::Result> task =
      engine::follow_logs(tasks, record, print_log, [&] { return attachment.relay_input(); });
  if (task) attachment.finish(quiet);
  return task;
}

}  // namespace stockade::cli
