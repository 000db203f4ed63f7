#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/value.h"
#include "policies/policy.h"

namespace stockade::policies {

// One key of a policy. Policy files, flags, --help and the digest all work from the table of these.
// To add a key, add a member to Policy, and a Key to keys.cc or network/keys.cc.
struct Key {
  // Whether the key holds one value, true or false, a list, or a table.
  enum class Shape : uint8_t { kValue, kSwitch, kList, kTable };

  std::string_view name;         // Includes the section, as in "limits.time".
  std::string_view flag;         // Empty if no flag sets this key alone.
  std::string_view placeholder;  // Stands for the flag's value in --help.
  std::string_view help;

  struct Binding {
    Shape shape;
    // Replaces a single value, adds one item to a list, or adds members to a table.
    std::function<void(Policy&, const Value&, const std::string& origin)> set;
    // Returns the value in its canonical spelling.
    std::function<Value(const Policy&)> get;
  } binding;
  std::string_view flag_means;  // The value that the flag sets, if the flag takes none.
};

std::span<const Key> policy_keys();
// Returns nullptr if no key has that name.
const Key* find_key(std::string_view name);

// Calls the key's `set`. An error begins with `origin`, which says where the value was written.
void set_key(Policy& policy, const Key& key, const Value& value, const std::string& origin);

}  // namespace stockade::policies
