#pragma once

#include <unistd.h>

#include <optional>

// The service's own ids under root: past those that tasks and gateways lease, and below 2^31.
namespace stockade::launcher {

inline constexpr uid_t kFrontId = 0x7FB0'0000;
inline constexpr uid_t kReaderId = kFrontId + 1;  // For reading config.toml.
// A confined worker's real id is this plus its monitor's pid. So neither the user whose files it
// opens nor another worker can signal or trace it.
inline constexpr uid_t kFirstWorkerId = kFrontId + 2;

inline std::optional<uid_t> if_root(uid_t id) {
  return geteuid() == 0 ? std::optional(id) : std::nullopt;
}

}  // namespace stockade::launcher
