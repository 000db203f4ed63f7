#pragma once

#include <map>
#include <set>
#include <string>

#include "store/result.h"

namespace stockade::supervisor {

// Validates the gateway's events, and adds up their bytes, tokens, cost and denials for the result.
class NetworkTotals {
 public:
  // Throws for an event that the gateway may not write, and once there are too many events.
  void add(const std::string& event, const Value& fields);
  void report(store::Result& result) const;

 private:
  struct Charge {
    uint64_t tokens = 0;
    double cost = 0;
  };

  void add_denial(const Value& fields);

  uint64_t events_ = 0;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  Charge settled_;
  std::map<int64_t, Charge> reserved_;  // Charged in full, if the gateway never settles them.
  bool is_cost_unknown_ = false;
  bool is_cost_estimated_ = false;
  double unseen_cost_ = 0;        // What estimated calls may have cost beyond their estimates.
  std::set<std::string> masked_;  // Kinds of secret.
  std::vector<store::Denial> denials_;
  std::set<std::string> warnings_;
};

}  // namespace stockade::supervisor
