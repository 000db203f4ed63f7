#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/os/process.h"

namespace stockade {

// How a HostProgram ended.
struct ProgramOutcome {
  int code;            // 127 if the program could not be executed, and 128 if a signal ended it.
  std::string output;  // All of its stdout.
};

// A program of the host's that is run for the caller, outside any sandbox.
struct HostProgram {
  std::vector<std::string> words;  // The program, looked up in its own PATH, and the arguments.
  std::vector<std::string> environment;
  std::string directory;
  uid_t uid;
  gid_t gid;
  std::vector<gid_t> groups;
  bool quiet = false;             // Discard stderr, which is otherwise this process's.
  std::function<void()> prepare;  // Runs in the child, just before the exec.

  // Runs the program with /dev/null for stdin, and waits for it.
  ProgramOutcome run() const;
  Process start(int output) const;  // Like run(), with `output` for stdout.
};

// Runs a program with the caller's ids, in the root directory, and discards its stderr.
ProgramOutcome run_quietly(std::vector<std::string> words, std::vector<std::string> environment,
                           const Caller& caller);

// Runs a credential's from_command in a shell, and returns its output. Throws if the command fails.
// Pass the directory of config.toml: in the workspace, a task may have planted a program that the
// command would run.
std::string run_for_secret(const std::string& command, const std::string& directory,
                           const Caller& user);

// Returns the path at which the caller's shell would find `command`, or "" if it would not.
std::string find_on_host(const std::string& command, const Caller& caller);

}  // namespace stockade
