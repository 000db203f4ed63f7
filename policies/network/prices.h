#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stockade::policies {

// The wire format that a model provider speaks.
enum class Api : uint8_t { kOpenAi, kAnthropic };

// The tokens that a model call used. No token is counted in two members.
struct Tokens {
  uint64_t input = 0;
  uint64_t cached_input = 0;
  uint64_t cache_write = 0;
  uint64_t long_cache_write = 0;
  uint64_t output = 0;

  uint64_t all_input() const { return input + cached_input + cache_write + long_cache_write; }
  uint64_t total() const { return all_input() + output; }
};

// A model's prices, in dollars per million tokens.
struct Price {
  double input = 0;
  double output = 0;
  std::optional<double> cached_input;  // If unset, of() derives this and cache_write from `input`.
  std::optional<double> cache_write;
  uint64_t max_output = 16'384;  // The cap on output tokens for a request that sets none.

  // A request with more input tokens than this has all its prices multiplied by the two factors.
  uint64_t long_context = UINT64_MAX;
  double long_input_factor = 2;
  double long_output_factor = 1.5;

  double of(const Tokens& tokens, Api api) const;  // Returns the cost in dollars.
};

// The month in which the list prices were last checked.
inline constexpr const char* kPricesDate = "2026-12";

// Returns the list price of one of OpenAI's or Anthropic's models, if the model is known.
std::optional<Price> listed_price(Api api, const std::string& model);
// Removes the date from a model's name: "gpt-5-2025-08-07" gives "gpt-5".
std::string without_date(const std::string& model);

}  // namespace stockade::policies
