#include "lab/runner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/digest.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/tasks/tasks.h"
#include "lab/figure_text.h"
#include "lab/version_stats.h"
#include "policies/harness/form.h"

namespace stockade::lab {
namespace {

constexpr double kLeastCeiling = 1e-6;

// Takes 3.0 for 3, as spreadsheets write it, but not past 2^53, where different numbers may be
// read as the same double.
bool is_alike(const Value& one, const Value& other) {
  const auto is_number = [](const Value& value) {
    return value.is<int64_t>() || value.is<double>();
  };
  if (is_number(one) && is_number(other) && !(one.is<int64_t>() && other.is<int64_t>()))
    return one.number() == other.number() && std::abs(one.number()) < 0x1p53;
  if (one.is<Value::Array>() && other.is<Value::Array>())
    return std::ranges::equal(one.items(), other.items(), is_alike);
  if (!one.is<Object>() || !other.is<Object>()) return policies::is_same(one, other);
  return one.members().size() == other.members().size() &&
         std::ranges::all_of(one.members(), [&](const Value::Member& member) {
           return other.find(member.key) && is_alike(member.value, other[member.key]);
         });
}

std::string case_in(const Value& tag) {
  return to_json(Value::Array{tag["phase"], tag["arm"], tag["case"]});
}

// Compares the two as text, less the space round the output, and failing that as JSON.
bool is_expected(const std::string& output, const std::string& expected) {
  if (trim(output) == expected) return true;
  if (is_among(lower_case(expected), "true false"))
    return lower_case(trim(output)) == lower_case(expected);
  try {
    return is_alike(parse_json(output, "the answer"), parse_json(expected, "what is expected"));
  } catch (const Error&) {
    return false;
  }
}

Object outcome_of(const Value& tag, const store::Result& result) {
  const std::string output = result.output.value_or("");
  std::string failure = failure_of(result);
  if (failure.empty() && !tag["expected"].is_null() && !is_expected(output, tag["expected"].text()))
    failure = "wrong_answer";
  Value checks = Value::Array{};
  for (const store::CheckResult& check : result.checks) {
    const size_t hidden = check.feedback.size() - std::min<size_t>(check.feedback.size(), 1000);
    if (!check.passed)
      checks.push(
          Object{{"name", check.name}, {"feedback", as_utf8(check.feedback.substr(hidden))}});
  }
  return {{"status", store::status_name(result.status)},
          {"failure", failure},
          {"reason", excerpt(result.reason)},
          {"failed_checks", checks},
          {"output", tag.find(kKeepsWholeOutput) ? as_utf8(output) : excerpt(output)},
          {"cost", result.usage.cost},
          {"priced", !result.usage.is_cost_unknown},
          {"tokens", result.usage.tokens},
          {"wall_ms", result.usage.wall_ms}};
}

}  // namespace

Runner::Runner(const engine::Context& context, ExperimentJournal& journal, const Budget& budget,
               Outages outages)
    : context_(context), journal_(journal), budget_(budget), outages_(outages) {
  std::vector<uint64_t> settled;
  for (const char* type : {"ended", "dropped"}) {
    journal.each(type, [&](const Value& event) {
      spent_ += event[event.find("most_cost") ? "most_cost" : "cost"].number();
      if (const Value* priced = event.find("priced")) has_unpriced_ |= !priced->flag();
      if (event["status"].text() == "error") retried_cases_.insert(case_in(event["trial"]));
      settled.push_back(std::hash<std::string>()(event["trial"]["task"].text()));
    });
  }
  std::ranges::sort(settled);
  std::vector<Value> left_running;
  journal.each("started", [&](const Value& event) {
    if (!std::ranges::binary_search(settled,
                                    std::hash<std::string>()(event["trial"]["task"].text())))
      left_running.push_back(event["trial"]);
  });
  const engine::Tasks tasks(context);
  for (const Value& tag : left_running) {
    tasks.store().await_claim(tag["task"].text());
    const std::optional<store::TaskRecord> task = tasks.store().open_task(tag["task"].text());
    record(tag, task && task->is_whole() ? tasks.await_end(*task) : store::Result());
  }
  is_spent_ = false;
}

double Runner::left() const {
  double left = budget_.cost.value_or(std::numeric_limits<double>::infinity()) - spent_;
  for (const Running& one : running_) left -= one.tag["ceiling"].number();
  return left;
}

void Runner::submit(engine::RunPlan plan, Object tag) {
  double ceiling = ceiling_of(plan.policy);
  while (running_.size() >= budget_.jobs || (!running_.empty() && ceiling > left())) await_one();
  is_spent_ = is_spent_ || (ceiling > 0 && left() < kLeastCeiling) ||
              (budget_.time && std::chrono::steady_clock::now() - began_ > *budget_.time);
  if (is_spent_) return;
  const bool is_lowered = ceiling > 0 && ceiling > left();
  if (is_lowered) plan.policy.limits.cost = ceiling = left();
  plan.request.is_disposable = true;
  plan.request.labels.push_back("evaluation=" + journal_.id());
  tag.insert(tag.end(), {{"task", ""}, {"ceiling", ceiling}, {"is_lowered", is_lowered}});
  start(std::move(plan), std::move(tag));
}

void Runner::start(engine::RunPlan plan, Value tag) {
  plan.request.id = hex(random_bytes(6));
  tag.set("task", plan.request.id);
  journal_.append("started", {{"trial", tag}});
  UnattendedTask task(context_, plan);
  running_.push_back({std::move(task), std::move(plan), std::move(tag)});
}

Error Runner::why_unfinished() const {
  if (!is_spent_)
    return Error("a task was cancelled, lost or cut off from its provider, so not all have run",
                 "the same command goes on");
  return Error(format("the budget ran out, at {}, before all had run", dollars(spent_)),
               "the same command goes on, with a larger --budget if it was the money");
}

void Runner::drain() {
  while (!running_.empty()) await_one();
}

void Runner::await_one() {
  const auto has_ended = [](const Running& one) { return one.task.has_ended(); };
  std::vector<UnattendedTask*> tasks;
  for (Running& one : running_) tasks.push_back(&one.task);
  while (std::ranges::none_of(running_, has_ended)) UnattendedTask::advance(tasks);
  const auto ended = std::ranges::find_if(running_, has_ended);
  const store::Result result = ended->task.result();
  record(ended->tag, result);
  engine::RunPlan plan = std::move(ended->plan);
  Value tag = std::move(ended->tag);
  running_.erase(ended);
  if (result.status != store::Status::kRefused) return;
  if (result.cure != store::kTooManyTasksCure || budget_.jobs == 1)
    throw Error("a task was refused: " + result.reason, result.cure);
  // The launcher has room for fewer at once.
  --budget_.jobs;
  while (running_.size() >= budget_.jobs) await_one();
  start(std::move(plan), std::move(tag));
}

// A task that ended for a reason outside the harness is recorded as "dropped". Its cost counts, but
// its case is still to be run, so that the harness is not blamed.
void Runner::record(const Value& tag, const store::Result& result) {
  const bool hit_lowered_ceiling = tag["is_lowered"].flag() && result.limit == "cost";
  is_spent_ = is_spent_ || hit_lowered_ceiling;
  has_unpriced_ |= result.usage.is_cost_unknown;
  Value shortened = tag;
  if (!tag["expected"].is_null()) shortened.set("expected", excerpt(tag["expected"].text()));
  const bool is_outage = result.status == store::Status::kError &&
                         (result.usage.tokens == 0 || result.cure == "try again later");
  const bool is_excused = is_outage && outages_ == Outages::kTryOnceMore && tag.find("case") &&
                          retried_cases_.insert(case_in(tag)).second;
  if (hit_lowered_ceiling || is_excused ||
      is_among(store::status_name(result.status), "cancelled lost refused")) {
    const double cost = result.status == store::Status::kLost
                            ? tag["ceiling"].number()
                            : result.usage.most_cost.value_or(result.usage.cost);
    spent_ += cost;
    return journal_.append("dropped", {{"trial", shortened},
                                       {"status", store::status_name(result.status)},
                                       {"cost", cost},
                                       {"priced", !result.usage.is_cost_unknown}});
  }
  Object ended = outcome_of(tag, result);
  ended.insert(ended.begin(), {"trial", shortened});
  if (result.usage.most_cost) ended.push_back({"most_cost", result.usage.most_cost});
  spent_ += result.usage.most_cost.value_or(result.usage.cost);
  journal_.append("ended", ended);
  if (on_end) on_end(ended);
}

double ceiling_of(const policies::Policy& policy) {
  return policy.providers.empty() && policy.providers_if_present.empty()
             ? 0
             : policy.limits.cost.value_or(0);
}

std::string excerpt(const std::string& text) {
  constexpr size_t kLongest = 2000;
  return as_utf8(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace stockade::lab
