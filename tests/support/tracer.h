#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/child.h"

namespace stockade::test {

// One system call of one process. A process is named by its line of descent: "0" is the first,
// "0.1" its first child, "0.1.2" that child's second.
struct Step {
  std::string process;
  size_t index;  // Among that process's calls of this name, so that other calls cannot shift it.
  std::string call;
  bool kills = false;            // As a fault: SIGKILL, in place of an error.
  uint64_t second_argument = 0;  // Only reported, to tell an ioctl or fcntl from another.
};

struct Trace {
  std::vector<Step> steps;  // In the order that they began.
  Outcome outcome;
  bool has_injected = false;  // The fault was reached. It is then the last step of its process.
};

// Runs a program and all that it starts under ptrace. If `fault` is given, that call is not made,
// and fails with EIO. The program needs no hooks for it.
Trace trace(Launch launch, const std::optional<Step>& fault = {});

}  // namespace stockade::test
