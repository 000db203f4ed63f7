#include "policies/network/prices.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/glob.h"
#include "base/text.h"

namespace stockade::policies {
namespace {

struct Listing {
  std::string_view models;
  Price price;  // Input, output, cached input, cache write, longest reply, long context.
};

constexpr auto kOpenAi = std::to_array<Listing>({
    {"gpt-6.2-astra gpt-6.3-astra", {8, 40, 0.4, 10, 128'000, 272'000}},
    {"gpt-6-astra", {10, 50, 1, 12.5, 128'000, 272'000}},
    {"gpt-6-sol", {2, 10, 0.2, 2.5, 128'000, 272'000}},
    {"gpt-6-luna", {0.1, 0.5, 0.01, 0.125, 128'000, 272'000}},
    {"gpt-5.6 gpt-5.6-sol", {4, 20, 0.4, 5, 128'000, 272'000}},
    {"gpt-5.6-terra", {2, 12, 0.2, 2.5, 128'000, 272'000}},
    {"gpt-5.6-luna", {0.2, 1.2, 0.02, 0.25, 128'000, 272'000}},
    {"gpt-5.5", {5, 30, 0.5, {}, 128'000, 272'000}},
    {"gpt-5.4", {2.5, 15, 0.25, {}, 128'000, 272'000}},
    {"gpt-5.4-mini", {0.75, 4.5, 0.075, {}, 128'000}},
    {"gpt-5.4-nano", {0.2, 1.25, 0.02, {}, 128'000}},
    {"gpt-5.2 gpt-5.2-codex gpt-5.3-codex", {1.75, 14, 0.175, {}, 128'000}},
    {"gpt-5 gpt-5-codex gpt-5.1 gpt-5.1-codex", {1.25, 10, 0.125, {}, 128'000}},
    {"gpt-5-mini gpt-5.1-codex-mini", {0.25, 2, 0.025, {}, 128'000}},
    {"gpt-5-nano", {0.05, 0.4, 0.005, {}, 128'000}},
    {"gpt-4.1", {2, 8, 0.5, {}, 32'768}},
    {"gpt-4.1-mini", {0.4, 1.6, 0.1, {}, 32'768}},
    {"gpt-4.1-nano", {0.1, 0.4, 0.025, {}, 32'768}},
    {"gpt-4o", {2.5, 10, 1.25}},
    {"gpt-4o-mini", {0.15, 0.6, 0.075}},
    {"o4-mini", {1.1, 4.4, 0.275, {}, 100'000}},
});

constexpr auto kAnthropic = std::to_array<Listing>({
    {"claude-fable-5-1", {10, 50, 0.25}},
    {"claude-fable-5", {10, 50}},
    {"claude-opus-5-6 claude-opus-5-5", {4, 20, 0.2}},
    {"claude-opus-5 claude-opus-4-8 claude-opus-4-7 claude-opus-4-6 claude-opus-4-5", {5, 25}},
    {"claude-opus-4-1", {15, 75}},
    {"claude-sonnet-5-5 claude-sonnet-5", {2, 10}},
    {"claude-sonnet-4-6", {3, 15}},
    {"claude-sonnet-4-5", {3, 15, {}, {}, 64'000, 200'000}},
    {"claude-haiku-5-5", {0.1, 0.5, {}, {}, 128'000, 100'000, 5, 5}},
    {"claude-haiku-4-5", {1, 5}},
});

}  // namespace

// Anthropic states its cache prices as multiples of the input's. OpenAI's differ by model.
double Price::of(const Tokens& tokens, Api api) const {
  const bool by_multiples = api == Api::kAnthropic;
  const double read = cached_input.value_or(by_multiples ? input * 0.1 : input);
  const double write = cache_write.value_or(by_multiples ? input * 1.25 : input);
  const auto at = [](uint64_t count, double rate) {
    return static_cast<double>(count) * rate / 1e6;
  };
  const double in = at(tokens.input, input) + at(tokens.cached_input, read) +
                    at(tokens.cache_write, write) +
                    at(tokens.long_cache_write, std::max(write, 2 * input));
  const double out = at(tokens.output, output);
  return tokens.all_input() > long_context ? in * long_input_factor + out * long_output_factor
                                           : in + out;
}

std::optional<Price> listed_price(Api api, const std::string& model) {
  using Listings = std::span<const Listing>;
  for (const Listing& listing : api == Api::kOpenAi ? Listings(kOpenAi) : Listings(kAnthropic)) {
    if (is_among(without_date(model), listing.models)) return listing.price;
  }
  return std::nullopt;
}

std::string without_date(const std::string& model) {
  const size_t dash = model.rfind("-20", model.size() - std::min<size_t>(model.size(), 9));
  if (dash == std::string::npos) return model;
  const auto is_shaped = [&](const char* shape) { return matches_name(shape, model.substr(dash)); };
  return is_shaped("-20[0-9][0-9][01][0-9][0-3][0-9]") ||
                 is_shaped("-20[0-9][0-9]-[01][0-9]-[0-3][0-9]")
             ? model.substr(0, dash)
             : model;
}

}  // namespace stockade::policies
