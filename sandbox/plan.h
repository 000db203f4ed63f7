#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "protocol/control.h"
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
  bool nested = false;
  mode_t umask = 022;
  NetworkPlan network;
  bool has_image = false;
  std::vector<std::string> directories;   // Made for the task, where its image lacks them.
  std::set<std::string> linked_settings;  // Paths in /etc that the system's links lead to.
};

struct Command {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string directory;
  protocol::Stdio stdio;
  std::string setup;  // A shell command to run first.
  bool rests =
      false;  // An exit with 0 ends its processes and not the sandbox, so it can run again.
  bool has_link = false;  // The last of its descriptors is a socket, which it keeps.

  std::vector<std::string> setup_arguments() const { return {"/bin/sh", "-c", setup}; }
};

}  // namespace stockade::sandbox
