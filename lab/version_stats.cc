#include "lab/version_stats.h"

#include <algorithm>
#include <cmath>

namespace stockade::lab {
namespace {

Value by_count(const std::map<std::string, uint64_t>& counts) {
  Object members;
  for (const auto& [name, count] : counts) members.push_back({name, count});
  std::ranges::stable_sort(members, std::greater(),
                           [](const Value::Member& one) { return one.value.integer(); });
  return members;
}

Value listed(Interval interval) {
  return Value::Array{interval.low, interval.high};
}

}  // namespace

std::string failure_of(const store::Result& result) {
  if (result.status == store::Status::kSuccess ||
      (result.status == store::Status::kExited && result.exit_code == 0))
    return {};
  return result.limit ? "limit:" + *result.limit : std::string(store::status_name(result.status));
}

void VersionStats::add(const Value& ended) {
  const std::string& failure = ended["failure"].text();
  if (failure.empty()) {
    ++passed_;
  } else {
    ++failures_[failure];
  }
  for (const Value& check : ended["failed_checks"].items()) ++failed_checks_[check["name"].text()];
  tokens_ += ended["tokens"].as<uint64_t>();
  cost_ += ended["cost"].number();
  if (const Value* priced = ended.find("priced")) is_priced_ = is_priced_ && priced->flag();
  times_.push_back(ended["wall_ms"].as<uint32_t>());
  if (!ended.find("trial")) return;
  const auto index = ended["trial"]["case"].as<size_t>();
  outcomes_.resize(std::max(outcomes_.size(), index + 1));
  outcomes_[index] = failure.empty();
}

void VersionStats::add(const store::Result& task) {
  Value checks = Value::Array{};
  for (const store::CheckResult& check : task.checks) {
    if (!check.passed) checks.push(Object{{"name", check.name}});
  }
  add(Value(Object{{"failure", failure_of(task)},
                   {"failed_checks", checks},
                   {"tokens", task.usage.tokens},
                   {"cost", task.usage.cost},
                   {"priced", !task.usage.is_cost_unknown},
                   {"wall_ms", task.usage.wall_ms}}));
}

std::optional<bool> VersionStats::outcome_of(size_t index) const {
  return index < outcomes_.size() ? outcomes_[index] : std::nullopt;
}

Value VersionStats::described(Value version) const {
  std::vector<uint32_t> times = times_;
  std::ranges::sort(times);
  const auto percentile = [&](size_t rank) {
    return times.empty() ? 0 : times[((times.size() * rank) - 1) / 100];
  };
  const auto each = [&](double total) {
    return total / static_cast<double>(std::max<uint64_t>(1, cases()));
  };
  // Repeats of a case are not counted, or they would narrow the interval with no new evidence.
  const uint64_t distinct = outcomes_.empty()
                                ? cases()
                                : std::ranges::count_if(outcomes_, &std::optional<bool>::has_value);
  const Interval interval =
      rate_interval(std::lround(each(static_cast<double>(passed_ * distinct))), distinct);
  for (auto& [key, value] : Object{{"cases", cases()},
                                   {"passed", passed_},
                                   {"success_rate", each(static_cast<double>(passed_))},
                                   {"interval", listed(interval)},
                                   {"cost", cost_},
                                   {"priced", is_priced_},
                                   {"mean_cost", each(cost_)},
                                   {"tokens", tokens_},
                                   {"median_ms", percentile(50)},
                                   {"p95_ms", percentile(95)},
                                   {"failures", by_count(failures_)},
                                   {"failed_checks", by_count(failed_checks_)}})
    version.set(key, std::move(value));
  return version;
}

std::vector<VersionStats> stats_in(const ExperimentJournal& journal, const std::string& phase,
                                   size_t arms) {
  std::vector<VersionStats> all_stats(arms);
  journal.each("ended", [&](const Value& event) {
    if (event["trial"]["phase"].text() == phase)
      all_stats.at(event["trial"]["arm"].as<size_t>()).add(event);
  });
  return all_stats;
}

Pairs VersionStats::paired_with(const VersionStats& second) const {
  Pairs pairs;
  for (size_t index = 0; index < outcomes_.size(); ++index) {
    const std::optional<bool> one = outcomes_[index];
    const std::optional<bool> other = second.outcome_of(index);
    if (!one || !other) continue;
    if (*one && *other) ++pairs.both;
    if (*one && !*other) ++pairs.only_first;
    if (!*one && *other) ++pairs.only_second;
    if (!*one && !*other) ++pairs.neither;
  }
  return pairs;
}

Value comparison_of(const Pairs& pairs) {
  return Object{{"pairs", pairs.count()},
                {"both", pairs.both},
                {"only_a", pairs.only_first},
                {"only_b", pairs.only_second},
                {"neither", pairs.neither},
                {"difference", pairs.gain()},
                {"interval", listed(pairs.gain_interval())},
                {"p_value", pairs.p_of_difference()},
                {"p_value_of_gain", pairs.p_of_gain()}};
}

}  // namespace stockade::lab
