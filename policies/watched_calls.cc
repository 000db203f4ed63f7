#include "policies/watched_calls.h"

#include <fcntl.h>

#include <array>

namespace stockade::policies {

std::optional<std::vector<ArgumentTest>> WatchedCall::exceptions(Watching watching) const {
  if (watching < from) return std::nullopt;
  std::vector<ArgumentTest> tests;
  if (act == Act::kLease) {
    for (uint64_t bit = 1; bit <= F_SETLEASE; bit <<= 1)
      tests.push_back({1, bit, ~uint64_t{F_SETLEASE} & bit});
    tests.push_back({2, F_WRLCK, 0});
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

      {"unlink", kOpens, kRemove, {kCwd, 0}},
      {"unlinkat", kOpens, kRemove, {0, 1}, {}, 2},
      {"rmdir", kOpens, kRemoveDirectory, {kCwd, 0}},
      {"rename", kOpens, kRename, {kCwd, 0}, {kCwd, 1}},
      {"renameat", kOpens, kRename, {0, 1}, {2, 3}},
      {"renameat2", kOpens, kRename, {0, 1}, {2, 3}, 4},
      {"link", kOpens, kLink, {kCwd, 0}, {kCwd, 1}},
      {"linkat", kOpens, kLink, {0, 1}, {2, 3}},
      {"symlink", kOpens, kMake, {kCwd, 1}},
      {"symlinkat", kOpens, kMake, {1, 2}},
      {"mkdir", kOpens, kMake, {kCwd, 0}},
      {"mkdirat", kOpens, kMake, {0, 1}},
      {"truncate", kOpens, kTruncate, {kCwd, 0}},
      {"connect", kOpens, kConnect},
      {"fcntl", kLeases, kLease},

      {"open", kOpens, kOpen, {kCwd, 0}, {}, 1},
      {"openat", kOpens, kOpen, {0, 1}, {}, 2},
      {"creat", kOpens, kOpen, {kCwd, 0}},
      {"openat2", kOpens, kOpenHow, {0, 1}, {}, 2},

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

}  // namespace stockade::policies
