#include "engine/tasks/following.h"

#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "engine/tasks/watcher.h"
#include "protocol/control.h"

namespace stockade::engine {
namespace {

// Remembers how far a task's two logs have been read.
class LogReader {
 public:
  LogReader(const store::TaskRecord& record, const LogSink& sink) : record_(record), sink_(sink) {}

  void read_new() {
    read_new(store::kStdoutLog, output_, LogStream::kStdout);
    read_new(store::kStderrLog, error_, LogStream::kStderr);
  }

 private:
  void read_new(const char* name, Fd& log, LogStream stream) const {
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

}  // namespace

std::optional<store::Result> follow_logs(const Tasks& tasks, const store::TaskRecord& record,
                                         const LogSink& sink, const std::function<bool()>& pause) {
  LogReader logs(record, sink);
  while (tasks.store().is_held(record.id())) {
    logs.read_new();
    if (!pause()) return std::nullopt;
  }
  logs.read_new();  // The output is shown even if the record cannot be closed.
  store::Result task = tasks.await_end(record);
  logs.read_new();
  return task;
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

WaitResult wait_for_task(const Tasks& tasks, const store::TaskRecord& record) {
  const store::Result task = tasks.await_end(record);
  return {task, await_watchers(tasks.context(), record, task)};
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
