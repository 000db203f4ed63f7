#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The names and numbers of system calls, and the rules from which seccomp filters are built.
namespace stockade {

// A condition on one argument of a system call: (argument & mask) == value.
struct ArgumentTest {
  unsigned index;
  uint64_t mask;
  uint64_t value;
};

// Allows a system call when all of the tests hold. A call may have several rules.
struct SyscallRule {
  std::string name;
  std::vector<ArgumentTest> tests;
  int quiet_error = 0;  // If not 0, the call fails with this errno instead, and is not reported.
};

// Returns whether any architecture has a system call of this name.
bool is_syscall_name(const std::string& name);
// Returns nothing if this architecture has no such call.
std::optional<int> syscall_number(const std::string& name);
// Returns the number in digits if no call has that number.
std::string syscall_name(int number);

}  // namespace stockade
