#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/os/syscalls.h"

namespace stockade::policies {

// Which allowed system calls are held until the supervisor has recorded them. Each level includes
// the levels before it. A signal can make a held call fail with EINTR, so the default audit level
// uses only the first two.
enum class Watching : uint8_t {
  kPrograms,  // Executing a program.
  kLeases,    // Taking a write lease, which fanotify would break by opening the file.
  kOpens,     // Opening a file, changing a name, or connecting.
  kLooks,     // stat and access.
};

// A system call that can be watched, and how to read its arguments.
struct WatchedCall {
  enum class Act : uint8_t {
    kExecute,
    kOpen,
    kOpenHow,  // openat2, whose flags are behind a pointer.
    kTruncate,
    kMake,
    kRemove,
    kRemoveDirectory,
    kRename,
    kLink,
    kLook,
    kConnect,
    kLease,
  };
  static constexpr int kNone = -1;
  // The indexes of the arguments that name a file.
  struct Operand {
    int directory = kNone;
    int path = kNone;
  };

  const char* name;
  Watching from;  // The lowest level that watches the call.
  Act act;
  Operand first;
  Operand second;     // The new name of a rename or a link.
  int flags = kNone;  // The index of the argument with the flags.

  // Returns the tests under which the call is not held; any one of them suffices. Returns nothing
  // if the level does not watch the call at all.
  std::optional<std::vector<ArgumentTest>> exceptions(Watching watching) const;
};

std::span<const WatchedCall> watched_calls();

}  // namespace stockade::policies
