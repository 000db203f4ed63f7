#include "policies/watched_calls.h"

#include <fcntl.h>

#include <array>

namespace stockade {

std::optional<std::vector<ArgumentTest>> WatchedCall::exceptions(Watching watching) const {
  if (watching < from) return std::nullopt;
  std::vector<ArgumentTest> tests;
  if (act == Act::kLease) {
    for (uint64_t bit = 1; bit <= F_SETLEASE; bit <<= 1)
      tests.push_back({1, bit, ~uint64_t{F_SETLEASE} & bit});
  } else if (act == Act::kOpen && watching < Watching::kOpens) {
    // Fanotify takes for a read an open that makes or empties a file without asking to write.
    const auto index = static_cast<unsigned>(flags);
    tests = {{index, O_CREAT | O_TRUNC, 0}, {index, O_WRONLY, O_WRONLY}, {index, O_RDWR, O_RDWR}};
  }
  return tests;
}

std::span<const WatchedCall> watched_calls() {
  using enum Watching;
  using enum WatchedCall::Act;
  constexpr int kCwd = WatchedCall::kNone;
  static constexpr auto kCalls = std::to_array<WatchedCall>({
      {"execve", kPrograms, kExecute, {kCwd, 0}},
      {"execveat", kPrograms, kExecute, {0, 1}},

      {"unlink", kNames, kRemove, {kCwd, 0}},
      {"unlinkat", kNames, kRemove, {0, 1}, {}, 2},
      {"rmdir", kNames, kRemoveDirectory, {kCwd, 0}},
      {"rename", kNames, kRename, {kCwd, 0}, {kCwd, 1}},
      {"renameat", kNames, kRename, {0, 1}, {2, 3}},
      {"renameat2", kNames, kRename, {0, 1}, {2, 3}, 4},
      {"link", kNames, kLink, {kCwd, 0}, {kCwd, 1}},
      {"linkat", kNames, kLink, {0, 1}, {2, 3}},
      {"symlink", kNames, kMake, {kCwd, 1}},
      {"symlinkat", kNames, kMake, {1, 2}},
      {"mkdir", kNames, kMake, {kCwd, 0}},
      {"mkdirat", kNames, kMake, {0, 1}},
      {"truncate", kNames, kTruncate, {kCwd, 0}},
      {"connect", kNames, kConnect},
      {"fcntl", kNames, kLease},

      {"open", kNames, kOpen, {kCwd, 0}, {}, 1},
      {"openat", kNames, kOpen, {0, 1}, {}, 2},
      {"creat", kOpens, kOpen, {kCwd, 0}},
      {"openat2", kNames, kOpenHow, {0, 1}, {}, 2},

      {"stat", kLooks, kLook, {kCwd, 0}},
      {"lstat", kLooks, kLook, {kCwd, 0}},
      {"newfstatat", kLooks, kLook, {0, 1}},
      {"statx", kLooks, kLook, {0, 1}},
      {"access", kLooks, kLook, {kCwd, 0}},
      {"faccessat", kLooks, kLook, {0, 1}},
      {"faccessat2", kLooks, kLook, {0, 1}},
  });
  return kCalls;
}

}  // namespace stockade
