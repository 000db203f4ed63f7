#include "cli/commands/run_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_that_start_programs() {
  const std::vector<Option> run_options = {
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
  const Option regrant = {"--regrant", "TARGET", "Lift the revocation of a host; repeatable"};
  const auto and_also = [&](const auto&... more) {
    std::vector<Option> options = run_options;
    (options.push_back(more), ...);
    return options;
  };
  return {
      {"run", "[OPTIONS] -- COMMAND... | [OPTIONS] HARNESS",
       "Run a command, confined, or a harness to a verdict", command::run, 0, 1,
       and_also(kUnapproved), true, true},
      {"exec",
       "[OPTIONS] ID -- COMMAND...",
       "Run another command in a live task",
       command::exec,
       1,
       1,
       {kResult,
        {"--user", "user|root", "Who it is, inside; in an image, any of its users"},
        {"--cwd", "PATH", "Where it starts"},
        {"--env", "NAME[=VALUE]", "Set a variable, or pass on the caller's"},
        {"--time", "DURATION", "Then kill it, with all that it started"},
        {"-t,--tty", "", "Give it a terminal, even without one"}},
       false,
       true},
      {"fork", "[OPTIONS] ID [-- COMMAND...]",
       "Start a new task from a task's or a checkpoint's files", command::fork, 1, 1,
       and_also(regrant), true, true},
      {"resume", "[OPTIONS] ID [-- COMMAND...]", "Carry on an ended task", command::resume, 1, 1,
       and_also(regrant, Option{"--replay", "",
                                "Run its recorded replies anew, and report the first difference"}),
       true, true},
  };
}

}  // namespace

std::vector<Subcommand> run_commands() {
  return joined({verbs_that_start_programs()});
}

}  // namespace stockade::cli
