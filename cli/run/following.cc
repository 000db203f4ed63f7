// logs, wait and attach. They only watch: their death changes nothing.

#include "cli/run/following.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include "base/console.h"
#include "base/json.h"
#include "base/os/process.h"
#include "cli/commands/task_actions.h"
#include "cli/run/result_file.h"
#include "cli/run/summary.h"
#include "cli/terminal/keyboard.h"
#include "cli/terminal/terminal.h"
#include "engine/tasks/watcher.h"

namespace stockade::cli {
namespace {

constexpr int kLookEveryMs = 20;

class LogReader {
 public:
  explicit LogReader(const store::TaskRecord& record) : record_(record) {}

  void print_new() {
    copy(store::kStdoutLog, output_, STDOUT_FILENO);
    copy(store::kStderrLog, error_, STDERR_FILENO);
  }

 private:
  void copy(const char* name, Fd& log, int sink) const {
    if (!log) log = open_if_present(record_.fd(), name, O_RDONLY);
    std::array<char, 65536> chunk;
    while (const size_t size =
               log ? check(read(log.get(), chunk.data(), chunk.size()), "read {}", name) : 0) {
      write_all(sink, {chunk.data(), size});
    }
  }

  const store::TaskRecord& record_;
  Fd output_;
  Fd error_;
};

// The caller's end of an attached task's input.
class Attachment {
 public:
  explicit Attachment(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {
    if (!channel_) return;
    channel_->send(protocol::request::kAttach);
    std::optional<Message> streams = channel_->receive();
    if (!streams || streams->type != protocol::reply::kStreams || streams->fds.empty()) return;
    sink_ = streams->take_fd(0);
    if (!streams->body[protocol::stream::kKeyboard].is_null()) {
      keyboard_.emplace(terminal_, duplicate(sink_.get()), KeyboardRelay::Pty::kAttached);
      return;
    }
    // Opened anew, so that a lock on it is this process's own.
    Fd writer = std::move(sink_);
    sink_ = open_at(AT_FDCWD, proc_path(writer.get()), O_RDONLY | O_NONBLOCK);
    pipe_.emplace(Pipe{duplicate(sink_.get()), std::move(writer)});
  }

  // Waits a moment for input, and passes it on. False if the caller asks to leave.
  bool tend() {
    if (keyboard_) {
      terminal_.copy_size_to(sink_.get());
      wait_for(*keyboard_);
      keyboard_->advance();
      return !keyboard_->was_asked_to_leave();
    }
    if (pipe_) {
      feed_pipe(*pipe_);
    } else {
      poll(nullptr, 0, kLookEveryMs);
    }
    return true;
  }

  // For when the task has ended.
  void finish(bool tells_nothing) {
    terminal_.restore();
    if (keyboard_ && keyboard_->finish() && !tells_nothing) tell_of_lost_line();
  }

 private:
  static bool wait_for(const InputRelay& relay) {
    const InputRelay::Interest interest = relay.interest();
    std::array<pollfd, 2> ready = {interest.first, interest.second};
    return interest.timeout_ms == 0 || poll(ready.data(), ready.size(), kLookEveryMs) > 0;
  }

  // No offer outlasts this call. So neither a signal nor another attach can come between the task's
  // reading some bytes and their being used up.
  void feed_pipe(PipeRelay& relay) {
    using Clock = std::chrono::steady_clock;
    if (!wait_for(relay) && relay.interest().timeout_ms < 0) return;
    if (!lock(sink_.get(), LOCK_EX | LOCK_NB) || is_readable(sink_.get())) {
      lock(sink_.get(), LOCK_UN);
      poll(nullptr, 0, kLookEveryMs);  // The task has yet to read another's input.
      return;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(kLookEveryMs);
    relay.advance();
    while (!relay.has_ended() && Clock::now() < end && wait_for(relay)) relay.advance();
    relay.pause();
    lock(sink_.get(), LOCK_UN);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    if (!relay.has_ended()) return;
    // One that only watches, with nothing on its stdin, leaves the input open for the next.
    if (relay.has_fed()) channel_->send(protocol::request::kEndInput);
    pipe_.reset();
  }

  std::unique_ptr<Channel> channel_;
  CallerTerminal terminal_;
  Fd sink_;  // The pty's master, or the end of the pipe that the task reads.
  std::optional<KeyboardRelay> keyboard_;
  std::optional<PipeRelay> pipe_;
};

// Empty if `between` says to leave.
std::optional<store::Result> follow(const engine::Tasks& tasks, const store::TaskRecord& record,
                                    const std::function<bool()>& between) {
  LogReader logs(record);
  for (;;) {
    const bool is_held = tasks.store().is_held(record.id());
    logs.print_new();
    if (!is_held) {
      store::Result task = tasks.await_end(record);
      logs.print_new();
      return task;
    }
    if (!between()) return std::nullopt;
  }
}

}  // namespace

store::Result follow_to_end(const engine::Tasks& tasks, const store::TaskRecord& record) {
  return follow(tasks, record,
                [] {
                  poll(nullptr, 0, kLookEveryMs);
                  return true;
                })
      .value();
}

int command::logs(const Invocation& invocation, const engine::Context& context) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  tasks.state_of(record);
  std::signal(SIGPIPE, SIG_DFL);
  if (invocation.json) {
    if (invocation.has("--follow")) tasks.await_end(record);
    const auto log = [&](const char* name) {
      return read_if_present(record.fd(), name, SIZE_MAX).value_or("");
    };
    print(to_indented_json(
        Object{{"stdout", log(store::kStdoutLog)}, {"stderr", log(store::kStderrLog)}}));
  } else if (invocation.has("--follow")) {
    follow_to_end(tasks, record);
  } else {
    LogReader(record).print_new();
  }
  return 0;
}

int command::wait(const Invocation& invocation, const engine::Context& context) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  std::optional<ResultFile> file;
  if (const auto path = invocation.value("--result")) file.emplace(*path, context.caller);
  const store::Result task = tasks.await_end(record);
  const int code = engine::await_watchers(record, task);
  if (file) file->write(task);
  summarise(task, invocation.quiet);
  if (invocation.json) print(to_indented_json(task.to_value()));
  return code;
}

int command::attach(const Invocation& invocation, const engine::Context& context) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  std::optional<store::Result> task;
  {
    Attachment attachment(engine::Tasks::connect(record));
    task = follow(tasks, record, [&] { return attachment.tend(); });
    if (task) attachment.finish(invocation.quiet);
  }
  if (!task) return 0;
  summarise(*task, invocation.quiet);
  return engine::await_watchers(record, *task);
}

}  // namespace stockade::cli
