#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/os/syscalls.h"

// The system call allow-list, as data. A call that is nowhere here fails with ENOSYS.
namespace stockade::policies {

// When the calls of a group are allowed.
enum class When : uint8_t {
  kAlways,
  kInImage,  // Or with `nested`.
  kNested,   // Only with process.nested.
  kNever,    // Left out on purpose; allow_syscalls can add it.
  kProbed,   // Like kNever, but programs try the call and carry on, so a denial is routine.
};

// System calls that are allowed or refused for one reason.
struct SyscallGroup {
  When when;
  std::string_view reason;
  std::string_view names;  // Separated by spaces.
};

// When a guard applies.
enum class GuardScope : uint8_t {
  kAlways,                           // No policy lifts it.
  kByDefault,                        // Naming the call in allow_syscalls lifts it.
  kUnlessNested,                     // Either allow_syscalls or process.nested lifts it.
  kHostIsWritable,                   // While the task can write to a host path. Nothing lifts it.
  kHostIsWritableFromUserNamespace,  // The same, if the task may also make namespaces.
};

// Restricts allowed calls to some values of their arguments.
struct SyscallGuard {
  GuardScope scope;
  std::string_view names;
  std::string_view refuses;  // Completes "the filter refuses".
  int error;                 // The errno of a refused call.
  // The call is allowed if any one set of tests holds.
  std::vector<std::vector<ArgumentTest>> allowed;
};

// A use of a guarded call that programs try in order to learn whether the kernel has a feature. It
// fails as it would on a kernel without the feature, and its denial is routine.
struct SyscallProbe {
  std::string_view name;
  std::string_view feature;
  int error;
  std::vector<ArgumentTest> tests;
};

std::span<const SyscallProbe> syscall_probes();
std::span<const SyscallGroup> syscall_groups();
// If several guards name one call, only the first that applies is used.
std::span<const SyscallGuard> syscall_guards();

}  // namespace stockade::policies
