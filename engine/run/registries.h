#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/run/connections.h"
#include "engine/run/host_environment.h"

namespace stockade::engine {

// The package registries that the caller's own settings for npm, pip, uv, cargo and Go name.
// Nothing in the workspace is read, so a project cannot add a host.
struct Registries {
  std::set<std::string> hosts;  // HOST:PORT
  std::vector<FoundCredential> credentials;
  Variables variables;  // These two point the task's tools at the registries, and hold no token.
  std::map<std::string, std::string> files;
  std::vector<std::string> warnings;

  // Finds nothing unless the policy's network.registries allows them or asks.
  static Registries find(const Context& context, const policies::Policy& policy);
};

}  // namespace stockade::engine
