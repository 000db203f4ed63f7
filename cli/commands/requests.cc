// The commands that answer a live task's requests, and take back what was granted.

#include <algorithm>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "engine/agents/project_settings.h"
#include "engine/tasks/questions.h"
#include "engine/tasks/widening.h"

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

// Finds the question first, since its answer closes it.
int grant_always(const Invocation& invocation, const engine::Context& context) {
  const std::string& id = invocation.operands[0];
  const size_t dash = std::min(id.rfind('-'), id.size());
  for (const protocol::Question& question : engine::list_questions(context, {id.substr(0, dash)})) {
    if (question.id.ends_with(id.substr(dash)) && dash < id.size())
      engine::save_answer(context, question);
  }
  return answer_command<true>(invocation, context);
}

int grant_command(const Invocation& invocation, const engine::Context& context) {
  const engine::WidenRequest request{invocation.operands[0], invocation.values("--allow"),
                                     invocation.values("--read"), invocation.values("--publish"),
                                     engine::operator_name(context.caller)};
  if (request.allow.empty() && request.read.empty() && request.publish.empty())
    return invocation.has("--always") ? grant_always(invocation, context)
                                      : answer_command<true>(invocation, context);
  engine::widen_task(context, request);
  if (invocation.has("--always")) engine::save_for_task(context, request.task, request.as_policy());
  if (invocation.json)
    print(to_indented_json(Object{{"granted", true},
                                  {"allow", Value::list(request.allow)},
                                  {"read", Value::list(request.read)},
                                  {"publish", Value::list(request.publish)}}));
  return 0;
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
       .usage = "[--always] REQUEST | ID OPTIONS",
       .help = "Say yes to a request, or give a live task a host, a path or a port",
       .act = grant_command,
       .least_operands = 1,
       .most_operands = 1,
       .options = {{"--allow", "HOST[:PORT]", "Let it reach a host; repeatable"},
                   {"--read", "PATH[:INSIDE]", "Show it a path, read-only; repeatable"},
                   {"--publish", "HOST_PORT:TASK_PORT",
                    "Offer its port on the host's loopback; repeatable"},
                   {"--always", "", "Also save it for the agents in that project"}},
       .group = Subcommand::Group::kNetwork,
       .example = "stockade grant last-1\nstockade grant last --publish 3000"},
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
