#include "engine/tasks/following.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "engine/tasks/watcher.h"
#include "protocol/control.h"

namespace stockade::engine {
namespace {

const char* log_name(LogStream stream) {
  return stream == LogStream::kStdout ? store::kStdoutLog : store::kStderrLog;
}

// Remembers how far a task's two logs have been read.
class LogReader {
 public:
  LogReader(const store::TaskRecord& record, const LogSink& sink) : record_(record), sink_(sink) {}

  void read_new() {
    read_new(output_, LogStream::kStdout);
    read_new(error_, LogStream::kStderr);
  }

 private:
  void read_new(Fd& log, LogStream stream) const {
    const char* name = log_name(stream);
    if (!log) log = record_.open_if_present(name);
    if (!log) return;
    std::array<char, 65536> chunk;
    while (const size_t size = check(read(log.get(), chunk.data(), chunk.size()), "read {}", name))
      sink_(stream, {chunk.data(), size});
  }

  const store::TaskRecord& record_;
  const LogSink& sink_;
  Fd output_;
  Fd error_;
};

// Calls `look` before each pause, and once more when the task's record is sealed.
std::optional<store::Result> look_until_end(const Tasks& tasks, const store::TaskRecord& record,
                                            const std::function<void()>& look, const Pause& pause) {
  while (tasks.store().is_held(record.id())) {
    look();
    if (!pause()) return std::nullopt;
  }
  look();  // What the task wrote is shown even if the record cannot be closed.
  store::Result task = tasks.await_end(record);
  look();
  return task;
}

}  // namespace

bool await_start(const Tasks& tasks, const store::TaskRecord& record, const Pause& pause) {
  for (;;) {
    const store::Status status = tasks.state_of(record).status;
    if (store::is_running(status) ? tasks.is_ready(record) : status != store::Status::kQueued)
      return true;
    if (!pause()) return false;
  }
}

std::optional<store::Result> await_end(const Tasks& tasks, const store::TaskRecord& record,
                                       const Pause& pause) {
  return look_until_end(tasks, record, [] {}, pause);
}

std::optional<store::Result> follow_journal(const Tasks& tasks, const store::TaskRecord& record,
                                            const std::function<void(const std::string&)>& sink,
                                            const Pause& pause) {
  Fd journal;
  const auto read_new = [&] {
    if (!journal) journal = record.open_if_present(store::kJournalFile);
    if (!journal) return;
    const std::string unfinished_line = for_each_line(journal.get(), sink);
    lseek(journal.get(), -std::ssize(unfinished_line), SEEK_CUR);
  };
  return look_until_end(tasks, record, read_new, pause);
}

std::optional<store::Result> follow_logs(const Tasks& tasks, const store::TaskRecord& record,
                                         const LogSink& sink, const Pause& pause) {
  LogReader logs(record, sink);
  return look_until_end(tasks, record, [&] { logs.read_new(); }, pause);
}

store::Result follow_logs(const Tasks& tasks, const store::TaskRecord& record,
                          const LogSink& sink) {
  const auto sleep = [] {
    poll(nullptr, 0, kLookForOutputMs);
    return true;
  };
  return follow_logs(tasks, record, sink, sleep).value();
}

void read_logs(const Context& context, const LogsRequest& request, const LogSink& sink) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(request.task, Intent::kRead);
  tasks.state_of(record);  // A task that is ending may have more to write.
  if (request.follows) {
    follow_logs(tasks, record, sink);
  } else {
    LogReader(record, sink).read_new();
  }
}

std::string read_log_part(const store::TaskRecord& record, LogStream stream, off_t offset,
                          size_t size) {
  const Fd log = record.open_if_present(log_name(stream));
  if (!log) return {};
  if (offset < 0) offset = std::max<off_t>(0, status_of(log.get()).st_size + offset);
  std::string part(size, '\0');
  part.resize(check(pread(log.get(), part.data(), size, offset), "read the output"));
  return part;
}

WaitResult wait_for_task(const Tasks& tasks, const store::TaskRecord& record) {
  return await_watchers(tasks.context(), record, tasks.await_end(record));
}

Fd TaskInput::follow() const {
  if (!supervisor || !protocol::send(*supervisor, protocol::request::Follow{})) return {};
  const auto news = protocol::receive<protocol::reply::News>(*supervisor);
  return news ? news->pipe.take() : Fd();
}

void TaskInput::end() const {
  protocol::send(*supervisor, protocol::request::EndInput{});
}

TaskInput attach_to_task(const Tasks& tasks, const store::TaskRecord& record) {
  TaskInput input{.supervisor = tasks.try_connect(record)};
  if (!input.supervisor) return input;
  protocol::send(*input.supervisor, protocol::request::Attach{});
  if (const auto streams = protocol::receive<protocol::reply::Streams>(*input.supervisor)) {
    input.terminal = streams->keyboard.take();
    if (!input.terminal) input.pipe = streams->input.take();
  }
  return input;
}

}  // namespace stockade::engine
