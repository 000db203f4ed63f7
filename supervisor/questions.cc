#include "supervisor/questions.h"

#include "base/clock.h"
#include "base/format.h"

namespace stockade::supervisor {
namespace {

constexpr policies::Duration kWaitForAnybody = std::chrono::seconds(3);

}  // namespace

Questions::Questions(EventLoop& loop, TaskState& state, std::optional<policies::Duration> timeout,
                     bool is_attended, OnChange on_change)
    : loop_(loop),
      state_(state),
      timeout_(timeout),
      is_attended_(is_attended),
      on_change_(std::move(on_change)) {}

void Questions::set_waiting_reason(std::string reason) {
  waiting_for_ = std::move(reason);
  if (open_.empty()) announce();
}

void Questions::add(const std::string& kind, const std::string& target, Answer on_answer) {
  const int64_t number = ++asked_;
  const std::string& task = state_.result().id;
  const std::string id = format("{}-{}", task, number);
  state_.note("question", {{"id", id}, {"question", number}, {"kind", kind}, {"target", target}});
  Open& open = open_[number] = {{id, number, kind, target, task, utc_text(now_nanoseconds())},
                                std::make_unique<Timer>(loop_),
                                std::move(on_answer)};
  if (is_closed_) return settle(number, false, "", "the task ended before there was an answer");
  start_clock(number, open);
  if (open_.size() == 1) announce();
}

void Questions::start_clock(int64_t number, Open& open) {
  open.timer->cancel();
  if (!is_attended_) {
    open.timer->after(std::min(kWaitForAnybody, timeout_.value_or(kWaitForAnybody)),
                      [this, number] { settle(number, false, "", "there was nobody to ask"); });
  } else if (timeout_) {
    open.timer->after(*timeout_,
                      [this, number] { settle(number, false, "", "there was no answer in time"); });
  }
}

std::vector<protocol::Question> Questions::list() {
  const bool was_attended = std::exchange(is_attended_, true);
  std::vector<protocol::Question> all;
  for (auto& [number, open] : open_) {
    if (!was_attended) start_clock(number, open);
    all.push_back(open.question);
  }
  return all;
}

bool Questions::answer(int64_t number, bool granted, const std::string& by) {
  if (!open_.contains(number)) return false;
  settle(number, granted, by, granted ? "" : "the operator denied it");
  return true;
}

void Questions::close() {
  is_closed_ = true;
  waiting_for_.clear();
  while (!open_.empty())
    settle(open_.begin()->first, false, "", "the task ended before there was an answer");
}

void Questions::settle(int64_t number, bool granted, const std::string& by,
                       const std::string& reason) {
  const auto open = open_.find(number);
  if (open == open_.end()) return;
  const protocol::Question& question = open->second.question;
  state_.note(granted ? "grant" : "refusal", {{"id", question.id},
                                              {"target", question.target},
                                              {"by", by.empty() ? Value() : by},
                                              {"reason", reason}});
  open->second.on_answer(granted, !by.empty(), reason);
  const bool was_first = open == open_.begin();
  open_.erase(open);
  if (was_first) announce();
}

void Questions::announce() {
  std::optional<protocol::Question> first;
  if (!open_.empty()) first = open_.begin()->second.question;
  std::string reason =
      first ? format("an answer to {}: {}", first->id, first->target) : waiting_for_;
  if (state_.set_waiting_reason(std::move(reason))) on_change_(first);
}

}  // namespace stockade::supervisor
