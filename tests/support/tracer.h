#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/support/child.h"

namespace stockade::test {

// One system call of one process. A process is named by its line of descent: "0" is the first,
// "0.1" its first child, "0.1.2" that child's second.
struct Step {
  std::string process;
  size_t index;  // Among that process's calls.
  std::string call;
  bool kills = false;  // As a fault: SIGKILL, in place of an error.
};

struct Trace {
  std::vector<Step> steps;  // In the order that they began.
  Outcome outcome;
};

// Runs a program and all that it starts under ptrace. If `fault` is given, that call is not made,
// and fails with EIO. The program needs no hooks for it.
Trace trace(Launch launch, const std::optional<Step>& fault = {});

}  // namespace stockade::test
