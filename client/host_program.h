#pragma once

#include <string>
#include <vector>

#include "common/caller.h"

namespace stockade {

struct ProgramOutcome {
  int code;
  std::string output;  // Its stdout; its stderr is the caller's unless it is to be quiet.
};

// A program of the host's that the client runs for the caller, outside any sandbox.
struct HostProgram {
  std::vector<std::string> words;
  std::vector<std::string> environment;
  std::string directory;
  uid_t uid;
  gid_t gid;
  std::vector<gid_t> groups;
  bool quiet = false;

  ProgramOutcome run() const;
};

// Where the caller's shell would find it; empty if nowhere.
std::string find_on_host(const std::string& command, const Caller& caller);

}  // namespace stockade
