#pragma once

#include <span>
#include <string_view>

namespace stockade::policies {

// A policy file that is built into Stockade, and that users select by name.
struct ShippedPolicy {
  std::string_view name;
  std::string_view text;
};

// Returns the files of policies/shipped/.
std::span<const ShippedPolicy> shipped_policies();

// The files of policies/agents/: what every agent's command has, as "base", and each built-in
// agent.
std::span<const ShippedPolicy> agent_policies();
// The files of policies/digested/: each shipped policy as it was first released. A harness's digest
// is computed with these, so that it stays approved when a shipped policy changes. Never edit them.
std::span<const ShippedPolicy> digested_policies();

}  // namespace stockade::policies
