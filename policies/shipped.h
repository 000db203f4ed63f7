#pragma once

#include <span>
#include <string_view>

namespace stockade::policies {

struct ShippedPolicy {
  std::string_view name;
  std::string_view text;
};

// The files of policies/shipped/, which the build puts into the program.
std::span<const ShippedPolicy> shipped_policies();

// The files of policies/digested/: each shipped policy as it was first released. A harness's digest
// is computed with these, so that it stays approved when a shipped policy changes. Never edit them.
std::span<const ShippedPolicy> digested_policies();

}  // namespace stockade::policies
