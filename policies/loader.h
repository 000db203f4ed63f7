#pragma once

#include <set>
#include <string>
#include <vector>

#include <functional>
#include "policies/policy.h"
#include "policies/shipped.h"

namespace stockade::policies {

// Merges policy files and shipped policies, each after those that it extends, and each once.
class PolicyLoader {
 public:
  PolicyLoader(Policy& policy, std::string home) : policy_(policy), home_(std::move(home)) {}
  // For files that are not the host's.
  PolicyLoader(Policy& policy, std::function<std::string(const std::string& path)> read,
               std::span<const ShippedPolicy> shipped = shipped_policies())
      : policy_(policy), read_(std::move(read)), shipped_(shipped) {}

  // A shipped name always means the shipped policy, never a file that happens to be so named.
  void load(const std::string& name_or_path) { load(name_or_path, ""); }

 private:
  void load(const std::string& name_or_path, const std::string& directory);
  void merge(const std::string& identity, const std::string& name, std::string_view text);

  Policy& policy_;
  std::string home_;
  std::function<std::string(const std::string&)> read_;
  std::span<const ShippedPolicy> shipped_ = shipped_policies();
  std::set<std::string> merged_;
  std::vector<std::string> in_progress_;
};

}  // namespace stockade::policies
