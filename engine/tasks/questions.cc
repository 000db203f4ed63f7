#include "engine/tasks/questions.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "base/text.h"
#include "engine/rootless_store.h"
#include "policies/network/target.h"
#include "protocol/control.h"

namespace stockade::engine {

Value to_value(const std::vector<protocol::Question>& questions) {
  Value entries = Value::Array{};
  for (const protocol::Question& question : questions) entries.push(question.to_value());
  return Object{{"requests", std::move(entries)}};
}

std::vector<protocol::Question> questions_of(const Tasks& tasks, const store::TaskRecord& record) {
  const std::unique_ptr<Channel> channel = tasks.try_connect(record);
  if (!channel || !protocol::send(*channel, protocol::request::Questions{})) return {};
  const auto listed = protocol::receive<protocol::reply::Questions>(*channel);
  if (!listed) return {};  // The task has just ended.
  return listed->questions;
}

std::vector<protocol::Question> questions_of_each(const Context& context,
                                                  const std::vector<std::string>& ids) {
  const Tasks tasks(context);
  std::vector<protocol::Question> all;
  for (const std::string& id : ids) {
    const std::optional<store::TaskRecord> record = tasks.store().open_task(id);
    try {
      if (record) std::ranges::move(questions_of(tasks, *record), std::back_inserter(all));
    } catch (const Error& error) {
      context.warn(error.at("warning: task " + id));
    }
  }
  return all;
}

std::vector<protocol::Question> list_questions(const Context& context,
                                               const std::vector<std::string>& names) {
  std::vector<protocol::Question> all;
  for (const auto& [store, part] : split_by_store(context, {names})) {
    const Tasks tasks(store);
    for (const std::string& name : part.names)
      std::ranges::move(questions_of(tasks, tasks.find(name, Intent::kRead)),
                        std::back_inserter(all));
    if (!names.empty()) continue;
    std::vector<std::string> waiting;
    for (const store::Result& task : tasks.list(true)) {
      if (task.status == store::Status::kWaiting) waiting.push_back(task.id);
    }
    std::ranges::move(questions_of_each(store, waiting), std::back_inserter(all));
  }
  return all;
}

Value AnswerResult::to_value() const {
  return Object{{"id", id}, {"answered", was_open}, {"granted", granted}};
}

AnswerResult answer_question(const Context& context, const AnswerRequest& request) {
  const std::string& id = request.id;
  const size_t dash = id.rfind('-');
  const std::optional<int64_t> number =
      parse_number<int64_t>(std::string_view(id).substr(dash + 1));
  if (dash == std::string::npos || !number)
    throw Error(format("\"{}\" is not a request's id", id), "see stockade requests");
  const Tasks tasks(context);
  const std::unique_ptr<Channel> channel = tasks.try_connect(tasks.find(id.substr(0, dash)));
  if (!channel) return {id};
  protocol::send(*channel, protocol::request::Answer{*number, request.granted, request.by});
  const auto settled = protocol::receive<protocol::reply::ChangeOutcome>(*channel);
  if (!settled || !settled->changed) return {id};
  return {.id = id, .was_open = true, .granted = request.granted};
}

Value RevokeResult::to_value() const {
  return Object{{"target", target}, {"revoked", was_granted}};
}

RevokeResult revoke_host(const Context& context, const RevokeRequest& request) {
  const std::string target = policies::Target::parse(request.target).text();
  const Tasks tasks(context);
  const std::unique_ptr<Channel> channel = tasks.connect_or_throw(tasks.find(request.task));
  protocol::send(*channel, protocol::request::Revoke{target, request.by});
  return {request.target, protocol::expect<protocol::reply::ChangeOutcome>(*channel).changed};
}

std::string operator_name(const Caller& caller) {
  if (caller.name.empty()) return format("uid {}", caller.uid);
  return format("{} (uid {})", caller.name, caller.uid);
}

}  // namespace stockade::engine
