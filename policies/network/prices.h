#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stockade::policies {

enum class Api : uint8_t { kOpenAi, kAnthropic };

// What a model call used. The kinds do not overlap.
struct Tokens {
  uint64_t input = 0;
  uint64_t cached_input = 0;
  uint64_t cache_write = 0;
  uint64_t long_cache_write = 0;
  uint64_t output = 0;

  uint64_t all_input() const { return input + cached_input + cache_write + long_cache_write; }
  uint64_t total() const { return all_input() + output; }
};

// Dollars per million tokens.
struct Price {
  double input = 0;
  double output = 0;
  std::optional<double> cached_input;  // By default, by the API's own rule.
  std::optional<double> cache_write;
  uint64_t max_output = 16'384;  // The cap for a request that has none.

  // A request with more input than this costs so many times more, throughout.
  uint64_t long_context = UINT64_MAX;
  double long_input_factor = 2;
  double long_output_factor = 1.5;

  double of(const Tokens& tokens, Api api) const;
};

inline constexpr const char* kPricesDate = "2026-12";

// The list price of one of OpenAI's or Anthropic's models.
std::optional<Price> listed_price(Api api, const std::string& model);
// "gpt-5" for "gpt-5-2025-08-07".
std::string without_date(const std::string& model);

}  // namespace stockade::policies
