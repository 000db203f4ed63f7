#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/os/syscalls.h"

namespace stockade::policies {

// Which of the calls that a task is allowed wait for the audit to see them. Each includes the last.
// A signal can make a waiting call fail with EINTR, so the default level uses only the first two.
enum class Watching : uint8_t {
  kPrograms,
  kLeases,  // Taking a write lease, which fanotify would break by opening the file.
  kOpens,   // Also changes to names, and connections.
  kLooks,
};

struct WatchedCall {
  enum class Act : uint8_t {
    kExecute,
    kOpen,
    kOpenHow,  // Its flags are behind a pointer.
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
  // Which arguments name a file.
  struct Operand {
    int directory = kNone;
    int path = kNone;
  };

  const char* name;
  Watching from;
  Act act;
  Operand first;
  Operand second;
  int flags = kNone;

  // It need not wait if any one of these holds. Null if it need not wait at all.
  std::optional<std::vector<ArgumentTest>> exceptions(Watching watching) const;
};

std::span<const WatchedCall> watched_calls();

}  // namespace stockade::policies
