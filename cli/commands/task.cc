// The commands that list, describe and follow tasks.

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/agent/session.h"
#include "cli/agent/session_review.h"
#include "cli/commands/tables.h"
#include "cli/run/following.h"
#include "cli/run/result_file.h"
#include "cli/run/summary.h"
#include "cli/task_text.h"
#include "engine/agents/agents.h"
#include "engine/tasks/following.h"
#include "engine/tasks/listing.h"
#include "engine/tasks/watcher.h"

namespace stockade::cli {
namespace {

template <typename Task>
void print_as_json(const std::vector<Task>& tasks) {
  std::vector<std::string> lines;
  lines.reserve(tasks.size());
  for (const Task& task : tasks) lines.push_back(to_json(task.to_value()));
  print(format("{{\"tasks\":[\n{}]}}\n", join(lines, ",\n")));
}

int ps_command(const Invocation& invocation, const engine::Context& context) {
  engine::ListTasksRequest request{.includes_ended = invocation.has("--all")};
  if (invocation.has("--checkpoints")) request.status = store::Status::kCheckpoint;
  const std::vector<store::Result> tasks =
      engine::list_tasks(context, request, invocation.values("--label")).tasks;
  if (!invocation.json) {
    print(task_table(tasks, now_nanoseconds()));
    return 0;
  }
  print_as_json(tasks);
  return 0;
}

int status_command(const Invocation& invocation, const engine::Context& context) {
  const std::vector<engine::TaskStatus> tasks =
      engine::project_status(context, {.includes_settled = invocation.has("--all")});
  if (invocation.json) {
    print_as_json(tasks);
  } else if (tasks.empty()) {
    print("no task of this project is live or has changes to apply\n");
  } else {
    print(status_table(tasks, now_nanoseconds()));
  }
  return 0;
}

int show_command(const Invocation& invocation, const engine::Context& context) {
  const engine::TaskDescription shown = engine::show_task(context, invocation.operands[0]);
  print(invocation.json ? to_indented_json(shown.to_value()) : task_details(shown.task));
  return 0;
}

int logs_command(const Invocation& invocation, const engine::Context& context) {
  const engine::LogsRequest request{invocation.operands[0], invocation.has("--follow")};
  std::signal(SIGPIPE, SIG_DFL);  // `logs | head` ends without a message, as cat would.
  if (!invocation.json) {
    engine::read_logs(context, request, print_log);
    return 0;
  }
  std::string output;
  std::string error;
  engine::read_logs(context, request, [&](engine::LogStream stream, std::string_view bytes) {
    std::string& log = stream == engine::LogStream::kStdout ? output : error;
    log += bytes;
  });
  print(to_indented_json(Object{{"stdout", output}, {"stderr", error}}));
  return 0;
}

int wait_command(const Invocation& invocation, const engine::Context& context) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0], engine::Intent::kRead);
  std::optional<ResultFile> file;  // Opened first, so that a bad path does not cost a long wait.
  if (const auto path = invocation.value("--result")) file.emplace(*path, context.caller);
  const engine::WaitResult result = engine::wait_for_task(tasks, record);
  if (file) file->write(result.task.to_value());
  summarise(result.task, invocation.quiet);
  if (invocation.json) print(to_indented_json(result.task.to_value()));
  return result.run_exit_code;
}

int attach_command(const Invocation& invocation, const engine::Context& context) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  const store::Result state = tasks.state_of(record);
  const bool is_session =
      can_attend_session() && state.labels.contains(engine::kAgentLabel) &&
      (store::has_ended(state.status) || engine::attach_to_task(tasks, record).terminal);
  const std::optional<store::Result> task =
      is_session ? attend_session(context, record.id(), std::nullopt)
                 : follow_with_input(tasks, record, invocation.quiet);
  if (!task) return 0;
  const auto [result, code] = engine::await_watchers(context, record, *task);
  summarise(result, invocation.quiet);
  if (is_session && !invocation.quiet) review_session(context, *task);
  return code;
}

}  // namespace

std::vector<Subcommand> task_commands() {
  return {
      {.name = "status",
       .usage = "[OPTIONS]",
       .help = "List this project's tasks, and what each has left to apply",
       .act = status_command,
       .options = {{"-a,--all", "", "Also ended ones that have nothing to apply"}},
       .group = Subcommand::Group::kDaily,
       .example = "stockade status"},
      {.name = "ps",
       .usage = "[OPTIONS]",
       .help = "List live tasks",
       .act = ps_command,
       .options = {{"-a,--all", "", "Ended ones too"},
                   {"--checkpoints", "", "List checkpoints instead"},
                   kLabel},
       .group = Subcommand::Group::kDaily,
       .example = "stockade ps\n"
                  "stockade ps --all --label team=web"},
      {.name = "show",
       .usage = "ID",
       .help = "Describe a task",
       .act = show_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kDaily,
       .example = "stockade show last"},
      {.name = "logs",
       .usage = "[-f] ID",
       .help = "Print a task's output",
       .act = logs_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {{"-f,--follow", "", "Go on until it ends"}},
       .group = Subcommand::Group::kDaily,
       .example = "stockade logs --follow last"},
      {.name = "wait",
       .usage = "ID",
       .help = "Wait for a task, and exit as run would have",
       .act = wait_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {kResult},
       .group = Subcommand::Group::kTasks,
       .example = "stockade wait last --result result.json"},
      {.name = "attach",
       .usage = "ID",
       .help = "Follow a task, and give it input",
       .act = attach_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kTasks,
       .example = "stockade attach last"},
  };
}

}  // namespace stockade::cli
