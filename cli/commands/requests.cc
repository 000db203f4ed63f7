// The commands that answer a live task's requests, and take back what was granted.

#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "engine/tasks/questions.h"

namespace stockade::cli {
namespace {

int requests_command(const Invocation& invocation, const engine::Context& context) {
  const std::vector<protocol::Question> questions =
      engine::list_questions(context, invocation.operands);
  std::string table = format("{:<18}{:<9}{}\n", "REQUEST", "KIND", "TARGET");
  for (const protocol::Question& question : questions)
    table += format("{:<17} {:<9}{}\n", question.id, question.kind, printable(question.target));
  print(invocation.json ? to_indented_json(engine::to_value(questions)) : table);
  return 0;
}

template <bool kGranted>
int answer_command(const Invocation& invocation, const engine::Context& context) {
  const engine::AnswerResult result = engine::answer_question(
      context, {invocation.operands[0], kGranted, engine::operator_name(context.caller)});
  if (!result.was_open)
    tell(format("the request {} is not open", result.id), "see stockade requests");
  if (invocation.json) print(to_indented_json(result.to_value()));
  return result.was_open ? 0 : store::kExitNo;
}

int revoke_command(const Invocation& invocation, const engine::Context& context) {
  const engine::RevokeResult result =
      engine::revoke_host(context, {.task = invocation.operands[0],
                                    .target = invocation.operands[1],
                                    .by = engine::operator_name(context.caller)});
  if (!result.was_granted) tell(format("{} was not granted; now it cannot be", result.target));
  if (invocation.json) print(to_indented_json(result.to_value()));
  return result.was_granted ? 0 : store::kExitNo;
}

}  // namespace

std::vector<Subcommand> request_commands() {
  return {
      {.name = "requests",
       .usage = "[ID...]",
       .help = "List what live tasks are asking for",
       .act = requests_command,
       .most_operands = kMany,
       .group = Subcommand::Group::kNetwork,
       .example = "stockade requests"},
      {.name = "grant",
       .usage = "REQUEST",
       .help = "Say yes to a request",
       .act = answer_command<true>,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kNetwork,
       .example = "stockade grant last-1"},
      {.name = "deny",
       .usage = "REQUEST",
       .help = "Say no to a request",
       .act = answer_command<false>,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kNetwork,
       .example = "stockade deny last-1"},
      {.name = "revoke",
       .usage = "ID HOST[:PORT]",
       .help = "Withdraw a host from a live task, and close its connections",
       .act = revoke_command,
       .least_operands = 2,
       .most_operands = 2,
       .group = Subcommand::Group::kNetwork,
       .example = "stockade revoke last example.org"},
  };
}

}  // namespace stockade::cli
