#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/syscalls.h"

namespace stockade {

// How much of what a task is allowed to do waits for the audit to see it. Each includes the last.
enum class Watching : uint8_t {
  kPrograms,
  kNames,  // What fanotify cannot see: changes to names, and who connects.
  kOpens,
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
    kLease,  // With one on a file, the task could keep fanotify from naming it.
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

}  // namespace stockade
