#include "gateway/authoriser.h"

#include <algorithm>
#include <array>

#include "gateway/refusal.h"

namespace stockade::gateway {

void Authoriser::authorise(const policies::Endpoint& endpoint) {
  policies::Decision decision = access_.for_connection(endpoint);
  if (decision.asks()) {
    const bool is_registry = access_.is_only_registry(endpoint);
    ask(is_registry ? access_.registries_text() : endpoint.text(),
        is_registry ? Kind::kRegistries : Kind::kHost, decision.cure);
    decision = access_.for_connection(endpoint);
  }
  if (!decision.allows()) throw Refusal(decision);
}

void Authoriser::authorise(const policies::Decision& decision, const std::string& request) {
  if (decision.asks()) return ask(request, Kind::kRequest, decision.cure);
  if (!decision.allows()) throw Refusal(decision);
}

void Authoriser::authorise_sending(const policies::Endpoint& endpoint) {
  if (!has_private_files_) return;
  if (!has_opened_private_file_)
    has_opened_private_file_ =
        supervisor_.call(protocol::from_gateway::CheckPrivateFiles{}).was_opened;
  if (!has_opened_private_file_) return;
  const policies::Decision decision = access_.for_private_data(endpoint);
  if (decision.asks()) ask(endpoint.text(), Kind::kPrivate, decision.cure);
  if (decision.denies()) throw Refusal(decision);
}

void Authoriser::ask(const std::string& target, Kind kind, const std::string& cure) {
  constexpr std::array kKinds = {"host", "request", "private", "push", "registries"};
  constexpr size_t kMostOpen = 32;
  constexpr size_t kLongest = 1000;
  if (target.size() > kLongest) throw Refusal("it is too long to be asked about", cure);
  // Connections to one host share a question, so that the operator is asked once.
  auto open = std::ranges::find_if(open_, [&](const auto& entry) {
    return kind != Kind::kRequest && kind != Kind::kPush && entry.second->kind == kind &&
           entry.second->target == target;
  });
  if (open == open_.end()) {
    if (open_.size() == kMostOpen)
      throw Refusal(format("{} questions are open already", kMostOpen), cure);
    supervisor_.call(protocol::from_gateway::Ask{.question = ++asked_,
                                                 .kind = kKinds.at(static_cast<size_t>(kind)),
                                                 .target = supervisor_.scrubbed(target)});
    open = open_.emplace(asked_, std::make_shared<Question>(Question{target, kind})).first;
  }
  const std::shared_ptr<Question> question = open->second;
  while (!question->objection) question->answered.wait();
  if (!question->objection->empty()) throw Refusal(*question->objection, cure);
}

void Authoriser::take_answer(const protocol::to_gateway::Answer& answer) {
  const std::shared_ptr<Question> question = open_.at(answer.question);
  open_.erase(answer.question);
  if (question->kind == Kind::kPrivate && (answer.granted || answer.is_final)) {
    access_.settle_private_data(question->target, answer.granted);
  } else if (question->kind == Kind::kRegistries && (answer.granted || answer.is_final)) {
    access_.settle_registries(answer.granted);
  } else if (question->kind == Kind::kHost && answer.granted) {
    access_.grant(question->target);
  } else if (question->kind == Kind::kHost && answer.is_final) {
    access_.refuse(question->target);
  }
  question->objection = answer.granted ? "" : answer.reason;
  question->answered.notify();
}

}  // namespace stockade::gateway
