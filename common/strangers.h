#pragma once

#include <sys/stat.h>

#include <cstdint>

// In a grant of a caller who is not root, the files of other owners have ids that no process has.
// So no user of the task, its root included, gets more of them than their modes give.
namespace stockade {

inline constexpr uint32_t kFirstStranger = 0x7FA1'0000;  // Past the ids of tasks and gateways.
inline constexpr uint32_t kStrangers = 65536;

inline bool is_stranger(uint32_t id) {
  return id - kFirstStranger < kStrangers;
}

// Whether it is a stranger's that the task cannot read, or look into. Root must not do that for it
// either: to rename such a file is to have the kernel copy it into the task's layer.
inline bool is_withheld(const struct stat& file) {
  const mode_t needed = S_ISDIR(file.st_mode) ? S_IXOTH : S_IROTH;
  const mode_t given = is_stranger(file.st_gid) ? file.st_mode : file.st_mode >> 3;
  return is_stranger(file.st_uid) && (given & needed) == 0;
}

}  // namespace stockade
