#include "supervisor/network/totals.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "policies/network/access.h"

namespace stockade::supervisor {
namespace {

constexpr uint64_t kMostEvents = 10'000'000;
constexpr size_t kMostDenials = 256;
constexpr size_t kMostFailures = 8;
constexpr std::string_view kEvents =
    "lookup connection connection_ended unreachable inbound request reply push model_call "
    "model_reply "
    "masked denial peer";

}  // namespace

void NetworkTotals::add(const std::string& event, const Value& fields) {
  const auto is_forged = [](const Value::Member& field) {
    return is_among(field.key, "seq time type prev") || field.value.is<Object>();
  };
  if (!is_among(event, kEvents) || std::ranges::any_of(fields.members(), is_forged))
    throw Error(format("the gateway may not record this \"{}\"", event));
  if (event != "denial" && ++events_ > kMostEvents)
    throw Error(format("the task caused more than {} network events", kMostEvents),
                "resume it, for a new journal");

  if (event == "connection_ended") {
    sent_ += fields["sent"].as<uint64_t>();
    received_ += fields["received"].as<uint64_t>();
  } else if (event == "model_call") {
    reserved_[fields["call"].integer()] = {fields["reserved_tokens"].as<uint64_t>(),
                                           fields["reserved_cost"].number()};
  } else if (event == "model_reply") {
    reserved_.erase(fields["call"].integer());
    settled_.tokens += fields["tokens"].as<uint64_t>();
    settled_.cost += fields["cost"].number();
    is_cost_unknown_ = is_cost_unknown_ || !fields["priced"].flag();
    is_cost_estimated_ = is_cost_estimated_ || fields["estimated"].flag();
    unseen_cost_ += fields["counted_cost"].number() - fields["cost"].number();
  } else if (event == "masked") {
    if (masked_.size() < kMostDenials) masked_.insert(fields["kind"].text());
  } else if (event == "denial") {
    add_denial(fields);
  } else if (event == "unreachable" && warnings_.size() < kMostFailures) {
    warnings_.insert(
        format("cannot reach {}: {}", fields["target"].text(), fields["reason"].text()));
  }
}

void NetworkTotals::add_denial(const Value& fields) {
  store::Denial denial{"network", fields["target"].text(), fields["rule"].text(),
                       fields["cure"].text()};
  denial.routine = denial.rule == policies::kIgnoredRequest;
  const auto find = [&] {
    return std::ranges::find_if(denials_, [&](const store::Denial& d) {
      return d.target == denial.target && d.rule == denial.rule;
    });
  };
  if (find() == denials_.end() && denials_.size() >= kMostDenials)
    denial = {"network", "others", "stockade audit lists them"};
  if (const auto known = find(); known != denials_.end()) {
    ++known->count;
  } else {
    denials_.push_back(std::move(denial));
  }
}

void NetworkTotals::report(store::Result& result) const {
  Charge total = settled_;
  for (const auto& [call, charge] : reserved_)
    total = {total.tokens + charge.tokens, total.cost + charge.cost};
  result.usage.sent_bytes = sent_;
  result.usage.received_bytes = received_;
  result.usage.tokens = total.tokens;
  result.usage.cost = std::round(total.cost * 1e9) / 1e9;
  result.usage.is_cost_unknown = is_cost_unknown_;
  if (is_cost_estimated_ || !reserved_.empty())
    result.usage.most_cost = result.usage.cost + unseen_cost_;
  if (is_cost_unknown_)
    result.warnings.emplace_back("a model, a tier or a tool has no price, so the cost is unknown");
  for (const std::string& kind : masked_)
    result.warnings.push_back(format("{} was masked in a request to a model", kind));
  result.denied.insert(result.denied.begin(), denials_.begin(), denials_.end());
  result.warnings.insert(result.warnings.end(), warnings_.begin(), warnings_.end());
}

}  // namespace stockade::supervisor
