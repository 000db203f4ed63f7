#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/context.h"
#include "policies/policy.h"

namespace stockade::engine {

// The credentials in a workspace that git does not track: .env and its variants, private keys,
// package managers' tokens, and passwords in git's settings. A task that has a provider is not
// shown them, since it would send what it reads to the model. All paths are the host's real paths.
struct CredentialFiles {
  std::string workspace;
  std::set<std::string> hidden;
  // Left visible by files.expose, or because an earlier run wrote its own version.
  std::set<std::string> exposed;
  // For each hidden file of git's settings, the text without credentials that the task sees
  // instead.
  std::map<std::string, std::string> substitutes;
  std::optional<int64_t> searched_at;  // In nanoseconds.

  // Walks the workspace. `origin_id` is the task that is forked or resumed, if any, and
  // `origin_turn` its turn or 0. Its base is walked too.
  static CredentialFiles find(const Context& context, const policies::FilePolicy& files,
                              const std::string& origin_id, int64_t origin_turn = 0);

  // Returns the warnings that tell the user what was hidden.
  std::vector<std::string> notices() const;
};

}  // namespace stockade::engine
