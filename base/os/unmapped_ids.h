#pragma once

#include <cstdint>

// In a grant of a caller who is not root, the files of other owners have ids that no process has.
// So no user of the task, its root included, gets more of them than their permissions give.
namespace stockade {

// Above the ranges that useradd and systemd hand out, and below 2^31, which upsets some programs.
inline constexpr uint32_t kFirstLeasedId = 0x7000'0000;
inline constexpr uint32_t kFirstStranger = 0x7FA1'0000;  // Past the ids of tasks and gateways.
inline constexpr uint32_t kStrangers = 65536;

inline bool is_stranger(uint32_t id) {
  return id - kFirstStranger < kStrangers;
}

// Whether it is a stranger's that the task cannot read, or look into. Root must not do that for it
// either: to rename such a file is to have the kernel copy it into the task's layer.
bool is_withheld(int fd);

}  // namespace stockade
