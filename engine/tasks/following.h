#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/channel.h"
#include "base/os/fd.h"
#include "engine/tasks/tasks.h"
#include "engine/tasks/watcher.h"
#include "store/result.h"

namespace stockade::engine {

// Everything here only watches a task. The task is not affected if the watching process dies.

enum class LogStream : uint8_t { kStdout, kStderr };
// Receives a task's output piece by piece. Each stream's pieces come in order.
using LogSink = std::function<void(LogStream, std::string_view)>;

inline constexpr int kLookForOutputMs = 20;

// Is called between two looks at a task, and waits a moment. It returns false to give up the wait.
using Pause = std::function<bool()>;

// Waits until the task's command has begun, or the task has ended. False if `pause` gave up.
bool await_start(const Tasks& tasks, const store::TaskRecord& record, const Pause& pause);

// These three return how the task ended, or nothing if `pause` gave up.
std::optional<store::Result> await_end(const Tasks& tasks, const store::TaskRecord& record,
                                       const Pause& pause);
// Passes on each whole line of the task's journal, from the first, as it is written.
std::optional<store::Result> follow_journal(const Tasks& tasks, const store::TaskRecord& record,
                                            const std::function<void(const std::string&)>& sink,
                                            const Pause& pause);
// Passes on the task's output as it grows.
std::optional<store::Result> follow_logs(const Tasks& tasks, const store::TaskRecord& record,
                                         const LogSink& sink, const Pause& pause);
// The same, without giving up.
store::Result follow_logs(const Tasks& tasks, const store::TaskRecord& record, const LogSink& sink);

// Whose output to read, from its first byte.
struct LogsRequest {
  std::string task;
  bool follows = false;  // Goes on until the task ends.
};

void read_logs(const Context& context, const LogsRequest& request, const LogSink& sink);

// Returns up to `size` bytes of one stream from `offset`, which counts from the end if negative.
std::string read_log_part(const store::TaskRecord& record, LogStream stream, off_t offset,
                          size_t size);

// Waits for the task to end, and then for its --apply or --result to be carried out.
WaitResult wait_for_task(const Tasks& tasks, const store::TaskRecord& record);

// The way into a detached task's stdin. At most one of the two descriptors is set, and neither if
// the task has ended or takes no input.
struct TaskInput {
  Fd terminal;  // The master of the task's pty.
  Fd pipe;      // The writing end of the task's stdin.
  std::unique_ptr<Channel> supervisor;

  // Closes the task's stdin for good, so that it reads the end of the file.
  // Returns the pipe of protocol::reply::News, or nothing if the task's command has ended.
  Fd follow() const;
  void end() const;
};

TaskInput attach_to_task(const Tasks& tasks, const store::TaskRecord& record);

}  // namespace stockade::engine
