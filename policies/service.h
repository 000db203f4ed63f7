#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"
#include "policies/allowed_paths.h"
#include "policies/policy.h"
#include "policies/table.h"

namespace stockade::policies {

// What the operator allows one caller of the service: a table of [callers] in config.toml.
struct Allowance {
  std::string name;
  std::string user;  // A name or a uid. That user is this caller on the Unix socket.
  std::set<std::string> scopes = {"run", "read"};
  std::set<std::string> providers;
  std::set<std::string> credentials;
  std::set<std::string> images;
  std::set<std::string> data_classes = {"internal"};
  AllowedPaths allowed_paths;  // The keys "paths" and "writable".
  std::vector<Target> hosts;   // The key "allow".
  bool nested = false;
  Limits ceilings;  // The key "limits".
  std::optional<uint64_t> concurrency;
  std::optional<uint64_t> queue;

  static Allowance from(const std::string& name, const Value& table, const Place& place);
  static Allowance of_operator();  // Allows everything.

  bool is_operator() const { return name == kOperatorName; }
  // Returns whether the caller may see other callers' tasks.
  bool sees_all() const { return scopes.contains("operate"); }
  // Returns whether the caller may grant a task all of `target`.
  bool has_host(const Target& target) const;
  // Lowers each limit to the caller's ceiling for it.
  void cap(Limits& limits) const;
  // Describes the first thing in `policy` that the caller may not have, or returns "". It does not
  // check the policy's paths; use `reach` for those.
  std::string first_violation(const Policy& policy) const;
};

// The [service] table of config.toml.
struct ServiceSettings {
  std::string certificate;
  std::string private_key;
  std::vector<std::string> hosts;  // The host names by which clients reach the service.
  uint64_t concurrency = 32;
  uint64_t queue = 10'000;

  static ServiceSettings from(const Value& table, const Place& place);
};

// Lowers each of `limits` to the same member of `ceilings`, if that is lower.
void lower_limits(Limits& limits, const Limits& ceilings);

}  // namespace stockade::policies
