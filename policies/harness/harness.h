#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/folder.h"
#include "base/harness_run.h"
#include "policies/config.h"
#include "policies/policy.h"

namespace stockade::policies {

// A harness: its agent.toml, policy.toml and acceptance.toml, checked and read from a copy of its
// folder. Reading a harness runs none of its code.
struct Harness {
  Folder folder;
  // These two documents have every default filled in, and the text of each file that they name.
  Value agent;
  Value acceptance;
  Policy policy;  // The harness's policy, laid over the default policy.
  std::vector<HarnessPart> parts;
  std::string digest;  // Identifies the harness, for approval.
  // The digest of `policy`, under today's shipped policies. Two folders can share `digest` and
  // differ here, if one extends a shipped policy and the other spells out what that policy used to
  // say.
  std::string policy_digest;

  // Throws if the harness is not valid. `name` is the folder's path, for errors.
  static Harness from(Folder folder, const std::string& name);

  // Returns false if the harness runs Stockade's built-in agent loop.
  bool has_own_command() const { return !agent["command"].items().empty(); }
  // Whether the caller adds checks of their own with --check. If so, the harness needs approval for
  // anything that could change what those checks see.
  enum class CallerChecks : uint8_t { kNone, kPresent };

  // Returns as much of the harness's policy as it may have without approval.
  Policy unapproved_policy(const Config& config, CallerChecks caller_checks) const;
  // Returns a line for each thing that the harness asks for beyond that policy.
  std::vector<std::string> asks(const Config& config, CallerChecks caller_checks) const;
};

inline constexpr double kDefaultHarnessCost = 1;  // The default of limits.cost, in dollars.

}  // namespace stockade::policies
