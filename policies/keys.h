#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/value.h"
#include "policies/policy.h"

namespace stockade::policies {

// One key of a policy. Files, flags, help and the digest all work from this table.
struct Key {
  enum class Shape : uint8_t { kValue, kSwitch, kList, kTable };

  std::string_view name;         // With its section, as "limits.time".
  std::string_view flag;         // Empty if it has none of its own.
  std::string_view placeholder;  // Stands for the flag's value in help.
  std::string_view help;

  struct Binding {
    Shape shape;
    // Replaces a value, or adds one item to a list, or members to a table.
    std::function<void(Policy&, const Value&, const std::string& origin)> set;
    // The value in its one canonical spelling.
    std::function<Value(const Policy&)> get;
  } binding;
  std::string_view flag_means;  // For a flag that takes no value, yet sets one.
};

std::span<const Key> policy_keys();
const Key* find_key(std::string_view name);

// Sets a key, and places any error at `origin`.
void set_key(Policy& policy, const Key& key, const Value& value, const std::string& origin);

}  // namespace stockade::policies
