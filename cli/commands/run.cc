// The commands that start a program in a sandbox: run, exec, fork and resume.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "cli/run/run.h"
#include "protocol/harness.h"

namespace stockade::cli {
namespace {

std::string read_input_file(const std::string& path, const Caller& caller) {
  try {
    const AsCaller as_caller(caller);
    return path == "-" ? read_all(STDIN_FILENO, protocol::kLongestHarnessText)
                       : read_file(AT_FDCWD, path, protocol::kLongestHarnessText);
  } catch (const Error& error) {
    throw error.at("--input-file").with_cure("name a file of at most 1MiB");
  }
}

engine::StartRequest start_request_of(const Invocation& invocation, const Caller& caller,
                                      protocol::Origin origin) {
  engine::StartRequest request{.origin = origin,
                               .policy = invocation.policy,
                               .command = invocation.command,
                               .input = invocation.value("--input"),
                               .name = invocation.value("--name"),
                               .labels = invocation.values("--label"),
                               .key = invocation.value("--key"),
                               .regranted = invocation.values("--regrant"),
                               .detached = invocation.has("--detach"),
                               .wants_terminal = invocation.has("--tty"),
                               .is_disposable = invocation.has("--disposable"),
                               .is_unapproved = invocation.has("--unapproved"),
                               .replays = invocation.has("--replay"),
                               .prints_answer = !invocation.json || invocation.has("--detach"),
                               .quiet = invocation.quiet};
  if (origin != protocol::Origin::kNew) {
    request.origin_task = invocation.operands[0];
  } else if (!invocation.operands.empty()) {
    request.harness_path = invocation.operands[0];
  }
  if (const std::optional<std::string> path = invocation.value("--input-file"))
    request.read_input = [path = *path, caller] { return read_input_file(path, caller); };
  if (invocation.has("--check")) request.checks = invocation.values("--check");
  if (const std::optional<std::string> pid = invocation.value("--tie")) {
    request.tied_to = parse_number<pid_t>(*pid).value_or(0);
    if (request.tied_to <= 0)
      throw Error(format("--tie: {} is no process id", *pid), "give one, such as $$");
  }
  return request;
}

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

// Returns the options that run, fork and resume share, and then `more`.
std::vector<Option> start_options(std::initializer_list<Option> more) {
  std::vector<Option> options = {
      kResult,
      {"--check", "COMMAND", "Run this on the task's output, for a verdict; repeatable"},
      {"--apply", "", "Merge the changes if the task succeeds"},
      {"--disposable", "", "Let retention remove it with its unapplied changes"},
      {"-d,--detach", "", "Print the id and leave it running; with no command it idles"},
      {"-t,--tty", "", "With --detach, give it a terminal to attach to"},
      {"--tie", "PID", "End it when that process ends"},
      {"--name", "NAME", "A name to find it by"},
      {"--label", "KEY=VALUE", "A label to find it by; repeatable"},
      {"--key", "KEY", "The same key and request give the same task"},
      {"--digest", "SHA256", "Refuse any other policy or harness"},
      {"--input", "TEXT", "What a harness is to work on"},
      {"--input-file", "FILE", "The same, from a file; - is stdin"},
  };
  options.insert(options.end(), more);
  return options;
}

}  // namespace

std::vector<Subcommand> run_commands() {
  const Option regrant = {"--regrant", "TARGET", "Lift the revocation of a host; repeatable"};
  const Option sync = {"--sync", "", "First merge the host's newer work into it"};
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
       .options = start_options({sync, regrant}),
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
       .options = start_options({sync, regrant, replay}),
       .takes_policy = true,
       .takes_command = true,
       .group = Subcommand::Group::kTasks,
       .example = "stockade resume --time 2h last"},
  };
}

}  // namespace stockade::cli
