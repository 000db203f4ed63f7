// The commands that start a program in a sandbox: run, exec, fork and resume.

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/commands/start_options.h"
#include "cli/commands/tables.h"
#include "cli/run/run.h"

namespace stockade::cli {
namespace {

engine::ExecRequest exec_request_of(const Invocation& invocation) {
  if (invocation.command.empty())
    throw Error("there is no command to run", "stockade exec ID -- COMMAND...");
  engine::ExecRequest request{.task = invocation.operands[0],
                              .command = invocation.command,
                              .user = invocation.value("--user").value_or(""),
                              .cwd = invocation.value("--cwd").value_or(""),
                              .time = invocation.value("--time").value_or("")};
  for (const std::string& entry : invocation.values("--env")) {
    if (entry.find('=') != std::string::npos) {
      request.environment.push_back(entry);
    } else if (const char* value = std::getenv(entry.c_str())) {
      request.environment.push_back(format("{}={}", entry, value));
    }
  }
  return request;
}

template <protocol::Origin kOrigin>
int start_command(const Invocation& invocation, const engine::Context& context) {
  return run_task(invocation, context,
                  [&] { return start_request_of(invocation, context.caller, kOrigin); });
}

int exec_command(const Invocation& invocation, const engine::Context& context) {
  return run_exec(invocation, context, [&] { return exec_request_of(invocation); });
}

}  // namespace

std::vector<Subcommand> run_commands() {
  const Option replay = {"--replay", "",
                         "Run its recorded replies anew, and report the first difference"};
  return {
      {.name = "run",
       .usage = "[OPTIONS] -- COMMAND... | [OPTIONS] HARNESS",
       .help = "Run a command, confined, or a harness to a verdict",
       .act = start_command<protocol::Origin::kNew>,
       .most_operands = 1,
       .options = start_options({kUnapproved}),
       .takes_policy = true,
       .takes_command = true,
       .group = Subcommand::Group::kDaily,
       .example = "stockade run -- make test\n"
                  "stockade run --check 'make test' --apply -- ./fix.sh"},
      {.name = "exec",
       .usage = "[OPTIONS] ID -- COMMAND...",
       .help = "Run another command in a live task",
       .act = exec_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {kResult,
                   {"--user", "user|root", "Who it is, inside; in an image, any of its users"},
                   {"--cwd", "PATH", "Where it starts"},
                   {"--env", "NAME[=VALUE]", "Set a variable, or pass on the caller's"},
                   {"--time", "DURATION", "Then kill it, with all that it started"},
                   {"-t,--tty", "", "Give it a terminal, even without one"}},
       .takes_command = true,
       .group = Subcommand::Group::kTasks,
       .example = "stockade exec last -- ls -l"},
      {.name = "fork",
       .usage = "[OPTIONS] ID [-- COMMAND...]",
       .help = "Start a new task from the files of a task, a checkpoint or a turn",
       .act = start_command<protocol::Origin::kFork>,
       .least_operands = 1,
       .most_operands = 1,
       .options = start_options({kSync, kRegrant}),
       .takes_policy = true,
       .takes_command = true,
       .group = Subcommand::Group::kTasks,
       .example = "stockade fork last -- make test\nstockade fork last@6"},
      {.name = "resume",
       .usage = "[OPTIONS] ID [-- COMMAND...]",
       .help = "Carry on an ended task",
       .act = start_command<protocol::Origin::kResume>,
       .least_operands = 1,
       .most_operands = 1,
       .options = start_options({kSync, kRegrant, replay}),
       .takes_policy = true,
       .takes_command = true,
       .group = Subcommand::Group::kTasks,
       .example = "stockade resume --time 2h last"},
  };
}

}  // namespace stockade::cli
