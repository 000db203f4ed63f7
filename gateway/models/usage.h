#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/value.h"
#include "policies/network/connections.h"

// What a provider says that a call used, and what it bills for that.
namespace stockade::gateway {

// An amount of model use, in tokens and in dollars.
struct Spend {
  uint64_t tokens = 0;
  double cost = 0;

  Spend operator+(const Spend& other) const { return {tokens + other.tokens, cost + other.cost}; }
  Spend operator-(const Spend& other) const { return {tokens - other.tokens, cost - other.cost}; }
};

// The values of service_tier, speed and inference_geo, by key.
using TierSettings = std::map<std::string, std::string>;

// Adds those settings that a request or a reply has.
void read_tiers(const Value& table, TierSettings& settings);
// Returns the names of the tiers that are not billed at the standard prices.
std::set<std::string> billed_tiers(const TierSettings& settings, const policies::Provider& provider,
                                   const policies::Price& price);

// All that one call used.
struct Usage {
  // One run of a model. A call has several if the provider compacts, or runs tools.
  struct Round {
    std::string model;  // Empty for the model that was asked for.
    policies::Tokens tokens;
  };

  policies::Tokens tokens;
  std::vector<Round> other_rounds;  // Those that `tokens` leaves out.
  bool is_in_rounds = false;        // The other rounds include `tokens`.
  uint64_t web_searches = 0;
  uint64_t file_searches = 0;
  bool has_unpriced_tool = false;
  TierSettings tiers;

  // Both take a reply that has a member "usage", and return whether that counts the output. A later
  // reply of a stream gives totals, and may leave some out.
  bool read_openai(const Value& reply);
  bool read_anthropic(const Value& reply);
};

struct Bill {
  policies::Tokens tokens;  // Of all the rounds.
  double cost = 0;
  bool is_priced = true;  // Otherwise `cost` leaves something out.

  Spend spend() const { return {tokens.total(), cost}; }
};

Bill bill_for(const Usage& usage, const policies::Provider& provider, const std::string& model);

}  // namespace stockade::gateway
