// The commands that copy a task's files.

#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "cli/commands/tables.h"
#include "engine/tasks/checkpoint.h"
#include "engine/tasks/copy.h"

namespace stockade::cli {
namespace {

struct CopyOperand {
  std::string task;  // Empty for the host.
  std::string path;
};

// As for scp, a slash before the colon makes the whole word a path on the host.
CopyOperand parse_copy_operand(const std::string& word) {
  const size_t colon = word.find(':');
  if (colon == std::string::npos || colon == 0 || word.find('/') < colon) return {"", word};
  return {word.substr(0, colon), word.substr(colon + 1)};
}

int cp_command(const Invocation& invocation, const engine::Context& context) {
  const CopyOperand from = parse_copy_operand(invocation.operands[0]);
  const CopyOperand to = parse_copy_operand(invocation.operands[1]);
  if (from.task.empty() == to.task.empty())
    throw Error("one side must be a task's, and one the host's", "write ID:PATH for the task's");
  if (to.task.empty()) {
    engine::copy_from_task(context,
                           {.task = from.task, .task_path = from.path, .host_path = to.path});
  } else {
    engine::copy_to_task(context, {.task = to.task, .task_path = to.path, .host_path = from.path});
  }
  return 0;
}

int checkpoint_command(const Invocation& invocation, const engine::Context& context) {
  const store::Result checkpoint = engine::checkpoint_task(context, invocation.operands[0]);
  print(invocation.json ? to_indented_json(checkpoint.to_value()) : checkpoint.id + "\n");
  return 0;
}

}  // namespace

std::vector<Subcommand> task_file_commands() {
  return {
      {.name = "cp",
       .usage = "ID:PATH PATH | PATH ID:PATH",
       .help = "Copy out of a task, or into a live one",
       .act = cp_command,
       .least_operands = 2,
       .most_operands = 2,
       .group = Subcommand::Group::kTasks,
       .example = "stockade cp last:/tmp/report.txt .\n"
                  "stockade cp notes.txt last:/tmp"},
      {.name = "checkpoint",
       .usage = "ID",
       .help = "Keep a snapshot of a task's files, and print its id",
       .act = checkpoint_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kTasks,
       .example = "stockade checkpoint last"},
  };
}

}  // namespace stockade::cli
