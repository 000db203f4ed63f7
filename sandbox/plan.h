#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/container.h"
#include "protocol/init.h"
#include "sandbox/filter.h"
#include "sandbox/identity.h"
#include "sandbox/network.h"

namespace stockade::sandbox {

// All that is fixed about a sandbox before its first process exists.
struct Plan {
  Identity identity;
  std::string user_name;
  std::string home;
  Filter filter;
  // The task may make sandboxes of its own.
  bool nested = false;
  mode_t umask = 022;
  NetworkPlan network;
  bool has_image = false;
  bool has_dockers_root = false;  // Root has Docker's capabilities, within its user namespace.
  bool writes_to_host = false;    // Root then gives no file a capability.
  bool sudo = false;
  std::optional<Container> container;
  std::vector<std::string> directories;   // Made for the task, where its image lacks them.
  std::set<std::string> linked_settings;  // Paths in /etc that the system's links lead to.
};

}  // namespace stockade::sandbox
