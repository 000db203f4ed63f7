#pragma once

#include <map>
#include <set>
#include "base/os/caller.h"
#include "base/value.h"
#include "policies/allowed_paths.h"
#include "policies/policy.h"
#include "policies/table.h"

namespace stockade::policies {

// What the operator has given one caller of the service: a table of [callers].
struct Allowance {
  std::string name;
  std::string user;  // A name or a uid. Its peers on the socket are this caller.
  std::set<std::string> scopes = {"run", "read"};
  std::set<std::string> providers;
  std::set<std::string> credentials;
  std::set<std::string> images;
  std::set<std::string> data_classes = {"internal"};
  AllowedPaths reach;
  std::vector<Target> hosts;
  bool nested = false;
  Limits ceilings;
  std::optional<uint64_t> concurrency;
  std::optional<uint64_t> queue;

  static Allowance from(const std::string& name, const Value& table, const Place& place);
  static Allowance of_operator();

  bool is_operator() const { return name == kOperatorName; }
  bool sees_all() const { return scopes.contains("operate"); }
  bool has_host(const Target& target) const;
  // Brings each limit down to its ceiling.
  void cap(Limits& limits) const;
  // What of a policy goes beyond this; empty if nothing does. Its paths are not looked at.
  std::string objection_to(const Policy& policy) const;
};

// [service].
struct ServiceSettings {
  std::string certificate;
  std::string private_key;
  std::vector<std::string> hosts;  // Names that it is known by.
  uint64_t concurrency = 32;
  uint64_t queue = 10'000;

  static ServiceSettings from(const Value& table, const Place& place);
};

// Brings each of `limits` down to its like in `ceilings`.
void lower_limits(Limits& limits, const Limits& ceilings);

}  // namespace stockade::policies
