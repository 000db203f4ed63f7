#include "cli/commands.h"

namespace stockade::cli {
namespace {

using Option = Subcommand::Option;
constexpr size_t kMany = Subcommand::kMany;

constexpr Option kResult{"--result", "FILE", "Write how it ended, as JSON"};
constexpr Option kLabel{"--label", "KEY[=VALUE]",
                        "Take the tasks that have this label; repeatable"};
constexpr Option kOutput{"-o,--output", "FILE", "By default, stdout"};
constexpr Option kReport{"-o,--report", "FILE",
                         "Write plots (.html) or a table (.csv, .jsonl); repeatable"};
constexpr Option kUnapproved{"--unapproved", "",
                             "Give a harness only what needs no approval, and your own grants"};
constexpr Option kIgnored{"--ignored", "", "Include paths that git ignores"};
constexpr Option kProtected{"--protected", "", "Include paths that run code on the host"};

// For a command that changes nothing.
template <command::Action& kAct>
int reading(const Invocation& invocation, const engine::Context& context) {
  engine::Context reader = context;
  reader.only_reads = true;
  return kAct(invocation, reader);
}

Subcommand with_text(Subcommand subcommand) {
  subcommand.takes_text = true;
  return subcommand;
}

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

std::vector<Subcommand> verbs_for_tasks() {
  return {
      {"ps",
       "[OPTIONS]",
       "List live tasks",
       command::ps,
       0,
       0,
       {{"-a,--all", "", "Ended ones too"},
        {"--checkpoints", "", "List checkpoints instead"},
        kLabel}},
      {"show", "ID", "Describe a task", reading<command::show>, 1, 1},
      {"logs",
       "[-f] ID",
       "Print a task's output",
       reading<command::logs>,
       1,
       1,
       {{"-f,--follow", "", "Go on until it ends"}}},
      {"wait",
       "ID",
       "Wait for a task, and exit as run would have",
       reading<command::wait>,
       1,
       1,
       {kResult}},
      {"attach", "ID", "Follow a task, and give it input", command::attach, 1, 1},
      {"cancel",
       "[OPTIONS] ID...",
       "Stop tasks",
       command::cancel,
       0,
       kMany,
       {{"--grace", "DURATION", "Between SIGTERM and SIGKILL (default 5s); may be 0"}, kLabel}},
  };
}

std::vector<Subcommand> verbs_for_questions() {
  return {
      {"requests", "[ID...]", "List what live tasks are asking for", reading<command::requests>, 0,
       kMany},
      {"grant", "REQUEST", "Say yes to one", command::grant, 1, 1},
      {"deny", "REQUEST", "Say no to one", command::deny, 1, 1},
      {"revoke", "ID HOST[:PORT]", "Withdraw a host from a live task, and close its connections",
       command::revoke, 2, 2},
  };
}

std::vector<Subcommand> verbs_for_files() {
  return {
      {"cp", "ID:PATH PATH | PATH ID:PATH", "Copy out of a task, or into a live one", command::cp,
       2, 2},
      {"diff",
       "[OPTIONS] ID [PATH...]",
       "Show what a task changed",
       reading<command::diff>,
       1,
       kMany,
       {{"--patch", "", "As a patch for git apply"}, kIgnored, kProtected}},
      {"apply",
       "[OPTIONS] ID [PATH...]",
       "Write a task's changes to the host",
       command::apply,
       1,
       kMany,
       {{"--dry-run", "", "Write nothing"},
        {"--branch", "NAME", "Take its commits as a new branch instead"},
        kIgnored,
        kProtected}},
      {"checkpoint", "ID", "Keep a snapshot of a task's files, and print its id",
       command::checkpoint, 1, 1},
      {"rm",
       "[OPTIONS] ID...",
       "Remove ended tasks",
       command::rm,
       0,
       kMany,
       {{"-f,--force", "", "Kill live ones first, and give up an unfinished apply"}, kLabel}},
      {"gc",
       "[OPTIONS]",
       "Remove what is past the retention limits",
       command::gc,
       0,
       0,
       {{"--age", "DURATION", "In place of retention.age; may be 0"},
        {"--size", "SIZE", "In place of retention.size"},
        {"-f,--force", "", "Remove tasks with unapplied changes too"}}},
      {"volumes",
       "[--rm NAME]",
       "List volumes",
       command::volumes,
       0,
       0,
       {{"--rm", "NAME", "Remove one; repeatable"}}},
  };
}

std::vector<Subcommand> verbs_for_harnesses() {
  return {
      {"init",
       "[OPTIONS] [FOLDER]",
       "Make a harness to start from",
       command::init,
       0,
       1,
       {{"--provider", "NAME", "By default, the first of config.toml"},
        {"--model", "NAME", "By default, its first"},
        {"--describe", "TEXT", "Have that model build one that does this, from inside a sandbox"},
        {"--cost", "DOLLARS", "The most that it may spend on that (default 1)"},
        {"--confinement", "require|auto", "For its task"}}},
      {"approve",
       "[OPTIONS] HARNESS",
       "Let a harness, exactly as it is, have what it asks for",
       command::approve,
       1,
       1,
       {{"--digest", "SHA256", "Do not ask, if this is its digest"}}},
      {"approvals",
       "[withdraw DIGEST|NAME|HARNESS]",
       "List approvals, or withdraw one",
       command::approvals,
       0,
       2,
       {{"--withdraw", "DIGEST", "The same"}}},
      with_text({"send", "ID TEXT", "Give a harness's model a message, at its next turn",
                 command::send, 2, 2}),
  };
}

std::vector<Subcommand> verbs_that_build() {
  return {
      {"schema", "[agent|policy|acceptance|config|charter|case]",
       "Print the JSON Schema of every file, or of one", command::lab, 0, 1},
      {"catalog", "", "List the tools, checks, providers and policies that a harness can name",
       command::lab},
      with_text({"set",
                 "HARNESS PATH VALUE [PATH VALUE...]",
                 "Set values in a harness, such as agent.max_turns",
                 command::lab,
                 1,
                 kMany,
                 {{"--patch", "FILE", "A JSON Patch, in place of the values; - is stdin"}}}),
      with_text({"add", "HARNESS PATH VALUE", "Add to a list of a harness, or add a named table",
                 command::lab, 3, 3}),
      with_text({"remove", "HARNESS PATH [VALUE]",
                 "Remove a key of a harness, or an item of a list", command::lab, 2, 3}),
  };
}

std::vector<Option> options_of_experiments() {
  return {{"-j,--jobs", "COUNT", "Cases at once (default 4)"},
          {"--budget", "DOLLARS", "The most that all the cases may cost"},
          {"--budget-time", "DURATION", "Begin no case after this"},
          {"--fresh", "", "Begin anew, rather than resume"},
          kReport,
          {"--check", "COMMAND", "Judge each case by this too; repeatable"},
          {"--label", "KEY=VALUE", "A label for each task; repeatable"},
          kUnapproved};
}

std::vector<Subcommand> verbs_that_measure() {
  return {
      {"eval", "[OPTIONS] HARNESS DATASET",
       "Run a harness on each case of a JSON Lines or CSV file", command::lab, 2, 2,
       options_of_experiments(), true},
      {"compare", "[OPTIONS] HARNESS HARNESS|PROPOSAL [DATASET]",
       "Run two on the same cases, and test the difference", command::lab, 2, 3,
       options_of_experiments(), true},
      {"stats",
       "[HARNESS|NAME|EVALUATION|last]",
       "Show success, cost, time and failures by version",
       command::lab,
       0,
       1,
       {kReport}},
  };
}

std::vector<Subcommand> verbs_that_improve() {
  std::vector<Option> research_options = options_of_experiments();
  research_options.push_back(
      {"-y,--yes", "", "Apply the winner, if the charter's evidence is met"});
  return {
      {"propose",
       "[OPTIONS] HARNESS",
       "Put a change through the gate: yours, or a model's from measured failures",
       command::lab,
       1,
       1,
       {{"--patch", "FILE", "A JSON Patch; - is stdin"},
        {"--reason", "TEXT", "To keep with it"},
        {"--goal", "TEXT", "What the model is to aim for"},
        {"--provider", "NAME", "By default, the harness's"},
        {"--model", "NAME", "By default, the harness's"},
        {"--cost", "DOLLARS", "The most that the model may spend (default 1)"},
        {"--confinement", "require|auto", "For its task"}}},
      {"proposals", "[HARNESS] | show ID | apply ID [HARNESS] | revert ID [HARNESS]",
       "List, show, apply or revert proposals", command::lab, 0, 3},
      {"research", "[OPTIONS] HARNESS CHARTER",
       "Search for a better harness, and confirm it on sealed cases", command::lab, 2, 2,
       research_options, true},
  };
}

std::vector<Subcommand> verbs_that_serve() {
  return {
      {"serve",
       "[OPTIONS]",
       "Serve tasks over HTTP and MCP, with a console",
       command::serve,
       0,
       0,
       {{"--listen", "ADDRESS:PORT", "Also there; with TLS unless it is the loopback"},
        {"--socket", "PATH", "In place of the usual socket"},
        {"--confinement", "require|auto", "For every task"}}},
      {"token", "CALLER | withdraw CALLER",
       "Print a new token for a caller of the service, or withdraw all of its", command::token, 1,
       2},
      {"mcp",
       "[OPTIONS]",
       "Serve approved harnesses, a shell and files over MCP, on stdio",
       command::mcp,
       0,
       0,
       {},
       true},
  };
}

std::vector<Subcommand> verbs_for_images() {
  return {
      {"image",
       "ls [NAME...] | import PATH [NAME] | pull SOURCE [NAME] | commit ID NAME | rm NAME...",
       "Keep root file systems for tasks",
       command::image,
       1,
       kMany,
       {{"--name", "NAME", "In place of the last operand"},
        {"--max-size", "SIZE", "Refuse what unpacks to more (default 32GiB)"},
        {"--insecure", "", "Pull without TLS, or without verifying it"},
        {"-f,--force", "", "Remove one that stored tasks have"}}},
      {"pack",
       "HARNESS -o DIRECTORY|FILE.tar",
       "Write a harness and its runtime as an OCI image",
       command::image,
       1,
       1,
       {{"-o,--output", "PATH", "An OCI layout; with .tar, an archive of one"},
        {"--image", "NAME", "The image beneath; by default its policy's, or none"}}},
  };
}

std::vector<Subcommand> verbs_for_audits() {
  return {
      {"audit",
       "[OPTIONS] ID",
       "Show what a task read, wrote, ran and reached, and what it was refused",
       reading<command::audit>,
       1,
       1,
       {{"-a,--all", "", "List every entry, in order of time"},
        {"--kind", "KIND", "List denied, private, hosts, requests, programs, files or failed"},
        {"--access", "ACCESS", "List files with read, write, exec or delete"},
        {"--path", "PATTERN", "List what matches, or lies beneath"},
        {"--pid", "PID", "List what that process was the first to do"},
        {"-f,--follow", "", "List entries as they come, until it ends"},
        {"--against", "ID", "List what that task did not reach"}}},
      {"learn",
       "[OPTIONS] ID...",
       "Print the smallest policy under which those runs work",
       reading<command::learn>,
       0,
       kMany,
       {kLabel}},
      {"report",
       "ID -o FILE.html",
       "Write all that is known of a task as one page",
       reading<command::report>,
       1,
       1,
       {kOutput,
        {"--no-definition", "",
         "Leave out a harness's files, and what its checks keep from its agent"}}},
  };
}

std::vector<Subcommand> verbs_that_examine() {
  return {
      {"verify",
       "[OPTIONS] ID|FILE",
       "Check a task's record, or an exported one",
       reading<command::verify>,
       1,
       1,
       {{"--public-key", "KEY", "In hex, or a file; by default this state directory's"}}},
      {"export",
       "ID -o FILE",
       "Write a task's record as one file",
       reading<command::export_record>,
       1,
       1,
       {kOutput}},
      {"public-key", "", "Print the key that verifies this state directory's records",
       command::public_key},
      {"validate",
       "[OPTIONS] PATH...",
       "Check a policy or a harness",
       command::validate,
       0,
       kMany,
       {},
       true},
      {"digest",
       "[OPTIONS] PATH...",
       "Print the digest of a policy's or a harness's meaning",
       command::digest,
       0,
       kMany,
       {},
       true},
      {"why",
       "[OPTIONS] [METHOD] HOST|URL|PATH|SYSCALL",
       "Say which rule decides it, without running anything",
       command::why,
       1,
       2,
       {{"--method", "METHOD", "Of a request to a URL (default GET)"}},
       true},
      {"doctor", "", "Try each layer on this host, and say how to get the rest", command::doctor},
  };
}

std::vector<Subcommand> make_verbs() {
  std::vector<Subcommand> all;
  for (const auto group :
       {verbs_that_start_programs, verbs_for_tasks, verbs_for_questions, verbs_for_files,
        verbs_for_harnesses, verbs_that_build, verbs_that_measure, verbs_that_improve,
        verbs_that_serve, verbs_for_images, verbs_for_audits, verbs_that_examine}) {
    for (Subcommand& subcommand : group()) all.push_back(std::move(subcommand));
  }
  return all;
}

}  // namespace

std::span<const Subcommand> subcommands() {
  static const std::vector<Subcommand> all = make_verbs();
  return all;
}

}  // namespace stockade::cli
