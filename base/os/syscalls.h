#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stockade {

// Holds if (argument & mask) == value.
struct ArgumentTest {
  unsigned index;
  uint64_t mask;
  uint64_t value;
};

// Allows a call when all of its tests hold. A call may have several rules.
struct SyscallRule {
  std::string name;
  std::vector<ArgumentTest> tests;
  int quiet_error = 0;  // If set, the call fails with this errno instead, and nobody is told.
};

// Whether any architecture has a call of this name.
bool is_syscall_name(const std::string& name);
// Empty if this architecture has no such call.
std::optional<int> syscall_number(const std::string& name);
// The number in digits, if it has no name.
std::string syscall_name(int number);

}  // namespace stockade
