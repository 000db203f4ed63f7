#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <optional>

// The user ids that a root service gives its own unprivileged processes. They lie above the ids
// that tasks and gateways lease, and below 2^31.
namespace stockade::launcher {

inline constexpr uid_t kFrontId = 0x7FB0'0000;
inline constexpr uid_t kConfigReaderId = kFrontId + 1;
// A confined worker's real id is this plus its monitor's pid. So neither the user whose files it
// opens nor another worker can signal or trace it.
inline constexpr uid_t kFirstWorkerId = kFrontId + 2;

// Returns `id` if this process is root, and so can switch to it.
inline std::optional<uid_t> if_root(uid_t id) {
  return geteuid() == 0 ? std::optional(id) : std::nullopt;
}

}  // namespace stockade::launcher
