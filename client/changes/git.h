#pragma once

#include <string>
#include <vector>

#include "common/host_program.h"

namespace stockade {

// Runs git as the caller, with no hook, monitor, pager or user's setting that could run a program.
ProgramOutcome run_git(const Caller& caller, const std::string& directory,
                       const std::vector<std::string>& arguments, bool quiet = false);

// A directory of the caller's under /var/tmp, removed with this object.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(const Caller& caller);
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

 private:
  const Caller& caller_;
  std::string path_;
};

}  // namespace stockade
