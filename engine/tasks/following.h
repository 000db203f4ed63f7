#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/channel.h"
#include "base/os/fd.h"
#include "engine/tasks/tasks.h"
#include "store/result.h"

namespace stockade::engine {

// Everything here only watches a task. The task is not affected if the watching process dies.

enum class LogStream : uint8_t { kStdout, kStderr };
// Receives a task's output piece by piece. Each stream's pieces come in order.
using LogSink = std::function<void(LogStream, std::string_view)>;

inline constexpr int kLookForOutputMs = 20;

// Passes on a task's output as it grows, and returns how the task ended. `pause` is called between
// looks, and should wait a moment. If it returns false, this gives up and returns nothing.
std::optional<store::Result> follow_logs(const Tasks& tasks, const store::TaskRecord& record,
                                         const LogSink& sink, const std::function<bool()>& pause);
// The same, without giving up.
store::Result follow_logs(const Tasks& tasks, const store::TaskRecord& record, const LogSink& sink);

struct LogsRequest {
  std::string task;
  bool follows = false;  // Goes on until the task ends.
};

void read_logs(const Context& context, const LogsRequest& request, const LogSink& sink);

struct WaitResult {
  store::Result task;
  int run_exit_code = 0;  // What a foreground `run` of the task would have exited with.
};

// Waits for the task to end, and then for its --apply or --result to be carried out.
WaitResult wait_for_task(const Tasks& tasks, const store::TaskRecord& record);

// The way into a detached task's stdin. At most one of the two descriptors is set, and neither if
// the task has ended or takes no input.
struct TaskInput {
  Fd terminal;  // The master of the task's pty.
  Fd pipe;      // The writing end of the task's stdin.
  std::unique_ptr<Channel> supervisor;

  // Closes the task's stdin for good, so that it reads the end of the file.
  void end() const;
};

TaskInput attach_to_task(const Tasks& tasks, const store::TaskRecord& record);

}  // namespace stockade::engine
