#include "cli/commands/review_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_for_changes() {
  return {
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

}  // namespace

std::vector<Subcommand> review_commands() {
  return joined({verbs_for_changes(), verbs_for_audits()});
}

}  // namespace stockade::cli
