#pragma once

#include <span>
#include <string_view>

namespace stockade {

struct ShippedPolicy {
  std::string_view name;
  std::string_view text;
};

// The files of policies/shipped/, which the build puts into the program.
std::span<const ShippedPolicy> shipped_policies();

}  // namespace stockade
