#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/os/fd.h"

// Resolves paths from outside a task, as the task's own calls would resolve them.
namespace stockade::supervisor {

// The kernel adds this to the path of a file that has been unlinked.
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

// Resolves the absolute `path` beneath `root`. `self` is the process that /proc/self stands for,
// and `chroot` is where that process's absolute links begin.
ResolvedPath look_up(int root, const std::string& path, bool follows_last, pid_t self,
                     const std::string& chroot = {});

// Returns a script's interpreter or an ELF program's loader, or "" if it has none.
std::string interpreter_of(const ResolvedPath& program);

}  // namespace stockade::supervisor
