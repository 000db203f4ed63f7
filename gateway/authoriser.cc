#include "gateway/authoriser.h"

#include <algorithm>

#include "gateway/refusal.h"
#include "protocol/gateway.h"

namespace stockade::gateway {

void Asker::authorise(const policies::Endpoint& endpoint) {
  policies::Decision decision = access_.for_connection(endpoint);
  if (decision.asks()) {
    ask(endpoint.text(), Kind::kHost, decision.cure);
    decision = access_.for_connection(endpoint);
  }
  if (!decision.allows()) throw Refusal(decision);
}

void Asker::authorise(const policies::Decision& decision, const std::string& request) {
  if (decision.asks()) return ask(request, Kind::kRequest, decision.cure);
  if (!decision.allows()) throw Refusal(decision);
}

void Asker::authorise_sending(const policies::Endpoint& endpoint) {
  if (!has_private_files_) return;
  if (!has_opened_one_)
    has_opened_one_ = link_.call(protocol::from_gateway::kPrivate, {}).body["was_opened"].flag();
  if (!has_opened_one_) return;
  const policies::Decision decision = access_.for_private_data(endpoint);
  if (decision.asks()) ask(endpoint.text(), Kind::kPrivate, decision.cure);
  if (decision.denies()) throw Refusal(decision);
}

void Asker::ask(const std::string& target, Kind kind, const std::string& cure) {
  constexpr std::array kKinds = {"host", "request", "private"};
  constexpr size_t kMostOpen = 32;
  constexpr size_t kLongest = 1000;
  if (target.size() > kLongest) throw Refusal("it is too long to be asked about", cure);
  auto open = std::ranges::find_if(open_, [&](const auto& entry) {
    return kind != Kind::kRequest && entry.second->kind == kind && entry.second->target == target;
  });
  if (open == open_.end()) {
    if (open_.size() == kMostOpen)
      throw Refusal(format("{} questions are open already", kMostOpen), cure);
    link_.call(protocol::from_gateway::kAsk, {{"question", ++asked_},
                                              {"kind", kKinds.at(static_cast<size_t>(kind))},
                                              {"target", link_.scrubbed(target)}});
    open = open_.emplace(asked_, std::make_shared<Question>(Question{target, kind})).first;
  }
  const std::shared_ptr<Question> question = open->second;
  while (!question->objection) question->answered.wait();
  if (!question->objection->empty()) throw Refusal(*question->objection, cure);
}

void Asker::take_answer(const Value& answer) {
  const std::shared_ptr<Question> question = open_.at(answer["question"].integer());
  open_.erase(answer["question"].integer());
  const bool is_granted = answer["granted"].flag();
  if (is_granted || answer["is_final"].flag()) {
    if (question->kind == Kind::kPrivate) access_.settle_private_data(question->target, is_granted);
    if (question->kind == Kind::kHost)
      is_granted ? access_.grant(question->target) : access_.refuse(question->target);
  }
  question->objection = is_granted ? "" : answer["reason"].text();
  question->answered.notify();
}

}  // namespace stockade::gateway
