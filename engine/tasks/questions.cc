// requests, grant, deny and revoke.

#include "base/console.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands/task_actions.h"
#include "cli/run/prompt.h"
#include "engine/tasks/tasks.h"
#include "policies/network/target.h"

namespace stockade::engine {
namespace {

// Listing them tells a task that somebody is there to answer.
Value::Array open_questions(const Tasks& tasks, const std::vector<std::string>& names) {
  std::vector<std::string> ids;
  ids.reserve(names.size());
  for (const std::string& name : names) ids.push_back(tasks.find(name).id());
  for (const store::Result& task :
       names.empty() ? tasks.list(true) : std::vector<store::Result>()) {
    if (task.status == store::Status::kWaiting) ids.push_back(task.id);
  }
  Value::Array all;
  for (const std::string& id : ids) {
    const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
    std::unique_ptr<Channel> channel;
    try {
      if (record) channel = Tasks::connect(*record);
    } catch (const Error& error) {
      if (!names.empty()) throw;
      tell(error.at("warning: task " +
                    id));  // One that is stuck must not hide the others' questions.
    }
    const std::optional<Message> listed =
        channel && channel->send(protocol::request::kQuestions) ? channel->receive() : std::nullopt;
    if (!listed || listed->type != protocol::request::kQuestions) continue;  // It has just ended.
    for (const Value& question : listed->body["questions"].items()) all.push_back(question);
  }
  return all;
}

int answer(const cli::Invocation& invocation, const Context& context, bool granted) {
  const std::string& id = invocation.operands[0];
  const size_t dash = id.rfind('-');
  const std::optional<int64_t> number =
      parse_number<int64_t>(std::string_view(id).substr(dash + 1));
  if (dash == std::string::npos || !number)
    throw Error(format("\"{}\" is not a request's id", id), "see stockade requests");
  const Tasks tasks(context);
  const std::unique_ptr<Channel> channel = Tasks::connect(tasks.find(id.substr(0, dash)));
  if (channel)
    channel->send(
        protocol::request::kAnswer,
        {{"question", number}, {"granted", granted}, {"by", cli::operator_name(context.caller)}});
  const std::optional<Message> settled = channel ? channel->receive() : std::nullopt;
  const bool was_open =
      settled && settled->type == protocol::reply::kSettled && settled->body["changed"].flag();
  if (!was_open) tell(format("the request {} is not open", id), "see stockade requests");
  if (invocation.json)
    print(to_indented_json(
        Object{{"id", id}, {"answered", was_open}, {"granted", was_open && granted}}));
  return was_open ? 0 : store::kExitNo;
}

}  // namespace

int command::requests(const cli::Invocation& invocation, const Context& context) {
  const Value::Array questions = open_questions(Tasks(context), invocation.operands);
  std::string table = format("{:<18}{:<9}{}\n", "REQUEST", "KIND", "TARGET");
  for (const Value& question : questions)
    table += format("{:<17} {:<9}{}\n", question["id"].text(), question["kind"].text(),
                    printable(question["target"].text()));
  print(invocation.json ? to_indented_json(Object{{"requests", questions}}) : table);
  return 0;
}

int command::grant(const cli::Invocation& invocation, const Context& context) {
  return answer(invocation, context, true);
}

int command::deny(const cli::Invocation& invocation, const Context& context) {
  return answer(invocation, context, false);
}

int command::revoke(const cli::Invocation& invocation, const Context& context) {
  const std::string& target = invocation.operands[1];
  const std::string spelled = policies::Target::parse(target).text();
  const Tasks tasks(context);
  const std::unique_ptr<Channel> channel = tasks.reach(tasks.find(invocation.operands[0]));
  channel->send(protocol::request::kRevoke,
                {{"target", spelled}, {"by", cli::operator_name(context.caller)}});
  const bool was_granted = channel->expect(protocol::reply::kSettled).body["changed"].flag();
  if (!was_granted) tell(format("{} was not granted; now it cannot be", target));
  if (invocation.json)
    print(to_indented_json(Object{{"target", target}, {"revoked", was_granted}}));
  return was_granted ? 0 : store::kExitNo;
}

}  // namespace stockade::engine
