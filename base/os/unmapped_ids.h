#pragma once

#include <cstdint>

// When root runs a task for another user, a grant may hold files of still other owners. The grant's
// id mapping gives those files "unmapped" ids, which no process has. So every user in the task, its
// root included, has only the access that the files' permissions give to others.
namespace stockade {

// The first of the host ids that tasks and gateways run under. It is above the ranges that useradd
// and systemd hand out, and below 2^31, which upsets some programs.
inline constexpr uint32_t kFirstLeasedId = 0x7000'0000;
inline constexpr uint32_t kFirstUnmappedId = 0x7FA1'0000;  // Just past the leased ids.
inline constexpr uint32_t kUnmappedIdCount = 65536;

inline bool is_unmapped_id(uint32_t id) {
  return id - kFirstUnmappedId < kUnmappedIdCount;
}

// Returns whether the file has an unmapped owner and the task may not read it, or for a directory,
// search it. Root must not read such a file for the task either: a task can get one into its own
// layer just by renaming it, because the kernel then copies it up.
bool is_withheld(int fd);

}  // namespace stockade
