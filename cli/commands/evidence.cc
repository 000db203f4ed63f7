// The commands that check a task's signed record, and hand it to someone else.

#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "cli/output_option.h"
#include "engine/tasks/evidence.h"

namespace stockade::cli {
namespace {

int verify_command(const Invocation& invocation, const engine::Context& context) {
  const std::string& subject = invocation.operands[0];
  const engine::VerifyResult result = engine::verify_record(
      context, {.subject = subject, .public_key = invocation.value("--public-key")});
  const store::Verdict& verdict = result.verdict;
  for (const std::string& problem : verdict.problems) tell(problem);
  if (invocation.json) {
    print(to_indented_json(result.to_value()));
  } else if (!invocation.quiet) {
    print(format("{}: {} events, {}\n",
                 printable(verdict.task_id.empty() ? subject : verdict.task_id), verdict.events,
                 result.is_whole() ? "whole and sealed" : "NOT whole"));
  }
  return result.is_whole() ? 0 : store::kExitNo;
}

int export_command(const Invocation& invocation, const engine::Context& context) {
  engine::export_record(context, invocation.operands[0],
                        [&] { return open_output_option(invocation, context); });
  return 0;
}

int public_key_command(const Invocation& invocation, const engine::Context& context) {
  const std::string key = engine::public_key(context);
  print(invocation.json ? to_indented_json(Object{{"public_key", key}}) : key + "\n");
  return 0;
}

}  // namespace

std::vector<Subcommand> evidence_commands() {
  return {
      {.name = "verify",
       .usage = "[OPTIONS] ID|FILE",
       .help = "Check a task's record, or an exported one",
       .act = verify_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {{"--public-key", "KEY", "In hex, or a file; by default this state directory's"}},
       .group = Subcommand::Group::kEvidence,
       .example = "stockade verify last\n"
                  "stockade verify task.stockade --public-key their-key.txt"},
      {.name = "export",
       .usage = "ID -o FILE",
       .help = "Write a task's record as one file",
       .act = export_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {kOutput},
       .group = Subcommand::Group::kEvidence,
       .example = "stockade export last -o task.stockade"},
      {.name = "public-key",
       .usage = "",
       .help = "Print the key that verifies this state directory's records",
       .act = public_key_command,
       .group = Subcommand::Group::kEvidence,
       .example = "stockade public-key"},
  };
}

}  // namespace stockade::cli
