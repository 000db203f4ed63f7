#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/caller.h"

namespace stockade {

struct ProgramOutcome {
  int code;
  std::string output;  // Its stdout; its stderr is the caller's unless it is to be quiet.
};

// A program of the host's that is run for the caller, outside any sandbox.
struct HostProgram {
  std::vector<std::string> words;
  std::vector<std::string> environment;
  std::string directory;
  uid_t uid;
  gid_t gid;
  std::vector<gid_t> groups;
  bool quiet = false;
  std::function<void()> prepare;  // Runs in the child, last before the exec.

  ProgramOutcome run() const;
};

// A credential's from_command. `directory` is that of config.toml: in the workspace, a task may
// have planted what the command would run.
std::string run_for_secret(const std::string& command, const std::string& directory,
                           const Caller& user);

// Where the caller's shell would find it; empty if nowhere.
std::string find_on_host(const std::string& command, const Caller& caller);

}  // namespace stockade
