#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "policies/table.h"

namespace stockade::policies {

// The wire format that a model provider speaks.
enum class Api : uint8_t { kOpenAi, kAnthropic };

// The tokens that a model read and wrote for one reply. No token is counted in two members.
struct Tokens {
  uint64_t input = 0;
  uint64_t cached_input = 0;
  uint64_t cache_write = 0;
  uint64_t long_cache_write = 0;  // Kept for an hour by Anthropic, and for twelve by OpenAI.
  uint64_t audio_input = 0;
  uint64_t output = 0;
  uint64_t audio_output = 0;

  uint64_t all_input() const {
    return input + cached_input + cache_write + long_cache_write + audio_input;
  }
  uint64_t all_output() const { return output + audio_output; }
  uint64_t total() const { return all_input() + all_output(); }
};

// A model's prices, in dollars per million tokens, and its limits.
struct Price {
  double input = 0;
  double output = 0;
  std::optional<double> cached_input;  // of() derives each of these five that is unset.
  std::optional<double> cache_write;
  std::optional<double> long_cache_write;
  std::optional<double> audio_input;
  std::optional<double> audio_output;
  std::optional<double> web_search;  // Both in dollars per thousand searches.
  std::optional<double> file_search;

  uint64_t max_output = 16'384;  // The cap on output tokens for a request that sets none.
  std::optional<uint64_t> max_input;

  // A request with more input tokens than this has all its prices multiplied by the two factors.
  uint64_t long_context = UINT64_MAX;
  double long_input_factor = 2;
  double long_output_factor = 1.5;
  // What a service tier, a speed or a region multiplies the prices of tokens by.
  std::map<std::string, double> tiers;

  static Price from(const Value& table, const Place& place);
  Value to_value() const;

  double of(const Tokens& tokens, Api api) const;  // Returns the cost in dollars.
  // Returns the product of these tiers' factors, or nothing if one of them has none.
  std::optional<double> factor_of(const std::set<std::string>& names) const;
};

// The text of list_prices.json.
extern const std::string_view kListPrices;

// Returns the list price of one of OpenAI's or Anthropic's models, if the model is known.
std::optional<Price> listed_price(Api api, const std::string& model);
// Removes the date from a model's name: "gpt-5-2025-08-07" gives "gpt-5".
std::string without_date(const std::string& model);

}  // namespace stockade::policies
