#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/os/syscalls.h"

// The system call allow-list, as data. A call that is nowhere here fails with ENOSYS.
namespace stockade::policies {

enum class When : uint8_t {
  kAlways,
  kNested,  // Only with process.nested.
  kNever,   // Left out on purpose; allow_syscalls can add it.
  kProbed,  // The same, but programs try it and carry on, so its denial is not news.
};

struct SyscallGroup {
  When when;
  std::string_view reason;
  std::string_view names;  // Separated by spaces.
};

// When a guard stands.
enum class Danger : uint8_t {
  kAlways,          // No policy lifts it.
  kByDefault,       // Naming the call in allow_syscalls lifts it.
  kUnlessNested,    // So does process.nested.
  kHostIsWritable,  // While the task can write to a host path; nothing lifts it.
  kHostIsWritableFromUserNamespace,
};

// Narrows a listed call to some of its arguments.
struct SyscallGuard {
  Danger danger;
  std::string_view names;
  std::string_view refuses;
  int error;
  std::vector<std::vector<ArgumentTest>> allowed;  // Any one set of tests will do.
};

// A use of a guarded call that programs try in order to learn whether the kernel has a feature. It
// fails as it would on a kernel without the feature, and its denial is not news.
struct SyscallProbe {
  std::string_view name;
  std::string_view feature;
  int error;
  std::vector<ArgumentTest> tests;
};

std::span<const SyscallProbe> syscall_probes();
std::span<const SyscallGroup> syscall_groups();
// Of the guards on one call, the first that stands applies.
std::span<const SyscallGuard> syscall_guards();

}  // namespace stockade::policies
