#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policies/policy.h"
#include "policies/shipped.h"

namespace stockade::policies {

// Merges policy files and shipped policies into one Policy. Each is merged after the policies that
// it extends, and only once.
class PolicyLoader {
 public:
  // Reads files from the host. `home` is what a leading "~/" stands for.
  PolicyLoader(Policy& policy, std::string home) : policy_(policy), home_(std::move(home)) {}
  // Reads files through `read`, as for the files of a harness's folder.
  PolicyLoader(Policy& policy, std::function<std::string(const std::string& path)> read,
               std::span<const ShippedPolicy> shipped = shipped_policies())
      : policy_(policy), read_(std::move(read)), shipped_(shipped) {}

  // Merges one policy. A shipped policy's name always means that policy, and never a file of the
  // same name.
  void load(const std::string& name_or_path) { load(name_or_path, ""); }
  void load_document(const Value& document, const std::string& name);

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
