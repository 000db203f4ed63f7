#pragma once

#include <string>

#include "base/os/process.h"

namespace stockade::cli {

// A process that puts the terminal back if this one is killed. Make it while the terminal has its
// usual modes, and this process has one thread. Dropping it leaves the terminal alone.
class TerminalGuard {
 public:
  TerminalGuard() : TerminalGuard(make_pipe()) {}

  void set_undoing(const std::string& sequences);  // What to write. They must hold no line break.

 private:
  explicit TerminalGuard(Pipe pipe);

  Fd writer_;
  Process process_;  // Goes before the pipe, whose end would set it to work.
  std::string undoing_;
};

}  // namespace stockade::cli
