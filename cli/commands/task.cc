#include "cli/commands/task_actions.h"

namespace stockade::cli {
namespace {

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

std::vector<Subcommand> verbs_for_evidence() {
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
  };
}

}  // namespace

std::vector<Subcommand> task_commands() {
  return joined(
      {verbs_for_tasks(), verbs_for_questions(), verbs_for_files(), verbs_for_evidence()});
}

}  // namespace stockade::cli
