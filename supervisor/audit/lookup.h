#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/os/fd.h"

// Paths as a task's own calls would resolve them, from outside it.
namespace stockade::supervisor {

// What the kernel adds to the path of a file that has lost its name.
inline constexpr std::string_view kDeletedSuffix = " (deleted)";

// Where a path leads, or how resolving it fails.
struct ResolvedPath {
  static constexpr int kCannotTell = -1;

  std::string path;  // Without links, as far as it exists.
  // An errno, or kCannotTell if the task might reach what the supervisor cannot.
  int error = 0;
  Fd fd;  // O_PATH, if there is no error.
  struct stat status{};
};

// Opens a path beneath `root` with O_PATH, following no link. On failure the Fd is empty, and errno
// says why.
Fd open_in_root(int root, const std::string& path);

uint64_t mount_id_of(int fd);

// `path` is absolute. `self` is the process that /proc/self means.
ResolvedPath look_up(int root, const std::string& path, bool follows_last, pid_t self);

// What the kernel runs in order to run a file: a script's interpreter, or a program's loader.
std::string interpreter_of(const ResolvedPath& program);

}  // namespace stockade::supervisor
