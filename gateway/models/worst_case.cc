#include "gateway/models/worst_case.h"

#include <algorithm>

#include "gateway/refusal.h"

namespace stockade::gateway {
namespace {

// A count takes a round trip, so it is not asked for over fewer tokens than this.
constexpr uint64_t kWorthCounting = 8192;

Refusal no_ceiling_with(const std::string& what, const std::string& cure) {
  return Refusal(format("no ceiling can be kept with {}", what),
                 cure + ", or lift --tokens and --cost");
}

}  // namespace

WorstCase::WorstCase(const ModelRequest& request, const policies::Provider& provider,
                     const CallHistory& history, const Meter& meter)
    : provider_(provider),
      model_(request.model()),
      price_(provider.price_of(model_)),
      size_(InputSize::of(request.document(), request.size(), provider.api)),
      input_(history.bound_of(size_)),
      work_(ProviderWork::of(request.document(), request.operation())),
      choices_(meter.has_ceiling() ? request.choices() : 1),
      wanted_output_(request.output_cap().value_or(price_.value_or(policies::Price()).max_output)),
      is_uncapped_(request.operation() == policies::Operation::kCompaction),
      least_output_(is_uncapped_ ? wanted_output_
                                 : std::min(wanted_output_, request.least_output())) {
  if (!price_) return;
  factor_ = price_->factor_of(billed_tiers(request.tiers(), provider, *price_));
  // A call in the flex tier may be served in the standard one.
  const std::optional<double> usual = price_->factor_of(history.tiers());
  factor_ = factor_ && usual ? std::optional(std::max({*factor_, *usual, 1.0})) : std::nullopt;
}

void WorstCase::refuse_unpriced() const {
  const char* lacking = nullptr;
  if (!price_) {
    lacking = "";
  } else if (!factor_) {
    lacking = " for this service_tier, speed or inference_geo";
  } else if ((work_.web_searches > 0 && !price_->web_search) ||
             (work_.file_searches > 0 && !price_->file_search)) {
    lacking = " for a search";
  }
  if (lacking)
    throw Refusal(format("the model \"{}\" has no price{}, and there is a limit on cost",
                         model_.substr(0, 100), lacking),
                  format("add it to [providers.{}.models] in config.toml", provider_.name));
}

void WorstCase::fit_to(const Meter& meter, const Count& count) {
  if (meter.limits_cost()) refuse_unpriced();
  if (!work_.unbounded.empty()) throw no_ceiling_with(work_.unbounded, work_.cure);
  std::string unseen = work_.adds_input.empty() ? size_.changing : work_.adds_input;
  const bool is_too_loose =
      input_.most > input_.repeated + kWorthCounting && !meter.is_exhausted() &&
      !meter.has_room_for(with_output(std::min(wanted_output_, Meter::kAmpleOutput)));
  if (unseen.empty() && (is_too_loose || !input_.uncounted.empty())) {
    // Providers say that a count may differ a little from the bill.
    if (const std::optional<uint64_t> counted = count()) {
      input_ = {.repeated = std::min(input_.repeated, *counted),
                .is_cached = input_.is_cached,
                .likely_new = *counted - std::min(input_.repeated, *counted),
                .most = *counted + (*counted / 50) + 100 + size_.fetched};
    }
    unseen = input_.uncounted;
  }
  if (is_uncapped_) need_room_for("compaction by the provider", meter);
  if (unseen.empty()) return;
  // Nothing bounds it but the model's context.
  if (!price_ || !price_->max_input)
    throw no_ceiling_with(unseen, "give the model's max_input in config.toml");
  input_.most = *price_->max_input;
  need_room_for(unseen, meter);
}

void WorstCase::need_room_for(const std::string& what, const Meter& meter) const {
  if (const Spend least = with_output(least_output_); !meter.will_have_room_for(least))
    throw no_ceiling_with(
        format("{}, which may use {} tokens, for ${:.2f}", what, least.tokens, least.cost),
        "leave it out");
}

Meter::Demand WorstCase::demand() const {
  return {[this](uint64_t output) { return with_output(output); }, least_output_, wanted_output_};
}

Spend WorstCase::spend_with(uint64_t tokens, uint64_t cached) const {
  // So that no product overflows.
  constexpr uint64_t kMostTokens = uint64_t{1} << 40;
  const uint64_t output = std::min(tokens * choices_, kMostTokens);
  Spend spend{.tokens = (input_.most + output) * std::min<uint64_t>(work_.rounds, 1 << 20)};
  if (!price_) return spend;
  const auto cost_as = [&](uint64_t policies::Tokens::* kind) {
    policies::Tokens all{.cached_input = std::min(cached, input_.most), .output = output};
    all.*kind = input_.most - all.cached_input;
    return price_->of(all, provider_.api);
  };
  const double round =
      std::max({cost_as(&policies::Tokens::input),
                size_.has_audio ? cost_as(&policies::Tokens::audio_input) : 0,
                size_.writes_cache ? cost_as(&policies::Tokens::cache_write) : 0,
                size_.writes_long_cache ? cost_as(&policies::Tokens::long_cache_write) : 0});
  const double searches =
      (static_cast<double>(work_.web_searches) * price_->web_search.value_or(0)) +
      (static_cast<double>(work_.file_searches) * price_->file_search.value_or(0));
  spend.cost =
      (round * factor_.value_or(1) * static_cast<double>(work_.rounds)) + (searches / 1000);
  return spend;
}

}  // namespace stockade::gateway
