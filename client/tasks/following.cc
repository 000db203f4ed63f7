// logs, wait and attach. They only watch: their death changes nothing.

#include "client/tasks/following.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "client/commands.h"
#include "client/result_file.h"
#include "client/summary.h"
#include "client/terminal.h"
#include "common/console.h"
#include "common/json.h"
#include "common/process.h"

namespace stockade {
namespace {

constexpr int kLookEveryMs = 20;
constexpr char kDetachKey = '\x1d';  // Ctrl-]

class LogReader {
 public:
  explicit LogReader(const TaskRecord& record) : record_(record) {}

  void print_new() {
    copy(kStdoutLog, output_, STDOUT_FILENO);
    copy(kStderrLog, error_, STDERR_FILENO);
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

  const TaskRecord& record_;
  Fd output_;
  Fd error_;
};

// The caller's end of an attached task's input.
class Attachment {
 public:
  explicit Attachment(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {
    if (!channel_) return;
    channel_->send(request::kAttach);
    std::optional<Message> streams = channel_->receive();
    if (!streams || streams->type != reply::kStreams || streams->fds.empty()) return;
    has_terminal_ = !streams->body[stream::kKeyboard].is_null();
    sink_ = streams->take_fd(0);
    if (has_terminal_) terminal_.take_keys();
  }

  // Waits a moment for input, and passes it on. False if the caller asks to leave.
  bool tend() {
    if (has_terminal_ && sink_) terminal_.copy_size_to(sink_.get());
    const bool may_read =
        sink_ && (!terminal_.stdio().is_terminal[0] || terminal_.is_in_foreground());
    pollfd ready = pending_.empty() ? pollfd{may_read ? STDIN_FILENO : -1, POLLIN, 0}
                                    : pollfd{sink_.get(), POLLOUT, 0};
    if (poll(&ready, 1, kLookEveryMs) <= 0) return true;
    if (!pending_.empty()) {
      const ssize_t count = write(sink_.get(), pending_.data(), pending_.size());
      if (count < 0 && errno != EAGAIN) sink_.close();
      pending_.erase(0, sink_ ? std::max<ssize_t>(count, 0) : pending_.size());
      return true;
    }
    std::array<char, PIPE_BUF> chunk;  // As much as a writable pipe is sure to take.
    pending_.assign(chunk.data(),
                    std::max<ssize_t>(read(STDIN_FILENO, chunk.data(), chunk.size()), 0));
    if (pending_.empty()) end_input();
    has_fed_ = true;
    return !(has_terminal_ && terminal_.is_interactive() && pending_ == std::string(1, kDetachKey));
  }

 private:
  // One that only watches, with nothing on its stdin, leaves the input open for the next.
  void end_input() {
    sink_.close();
    if (has_fed_) channel_->send(request::kEndInput);
  }

  std::unique_ptr<Channel> channel_;
  CallerTerminal terminal_;
  Fd sink_;
  std::string pending_;
  bool has_terminal_ = false;
  bool has_fed_ = false;
};

// Empty if `between` says to leave.
std::optional<Result> follow(const Tasks& tasks, const TaskRecord& record,
                             const std::function<bool()>& between) {
  LogReader logs(record);
  for (;;) {
    const bool is_held = tasks.store().is_held(record.id());
    logs.print_new();
    if (!is_held) {
      Result task = tasks.await_end(record);
      logs.print_new();
      return task;
    }
    if (!between()) return std::nullopt;
  }
}

}  // namespace

Result follow_to_end(const Tasks& tasks, const TaskRecord& record) {
  return follow(tasks, record,
                [] {
                  poll(nullptr, 0, kLookEveryMs);
                  return true;
                })
      .value();
}

int command::logs(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const TaskRecord record = tasks.find(invocation.operands[0]);
  tasks.state_of(record);
  std::signal(SIGPIPE, SIG_DFL);
  if (invocation.json) {
    if (invocation.has("--follow")) tasks.await_end(record);
    const auto log = [&](const char* name) {
      return read_if_present(record.fd(), name, SIZE_MAX).value_or("");
    };
    print(to_indented_json(Object{{"stdout", log(kStdoutLog)}, {"stderr", log(kStderrLog)}}));
  } else if (invocation.has("--follow")) {
    follow_to_end(tasks, record);
  } else {
    LogReader(record).print_new();
  }
  return 0;
}

int command::wait(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const TaskRecord record = tasks.find(invocation.operands[0]);
  std::optional<ResultFile> file;
  if (const auto path = invocation.value("--result")) file.emplace(*path, context.caller);
  const Result task = tasks.await_end(record);
  if (file) file->write(task);
  summarise(task, invocation.quiet);
  if (invocation.json) print(to_indented_json(task.to_value()));
  return task.run_exit_code();
}

int command::attach(const Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const TaskRecord record = tasks.find(invocation.operands[0]);
  std::optional<Result> task;
  {
    Attachment attachment(Tasks::connect(record));
    task = follow(tasks, record, [&] { return attachment.tend(); });
  }
  if (!task) return 0;
  summarise(*task, invocation.quiet);
  return task->run_exit_code();
}

}  // namespace stockade
