#pragma once

#include <cstdint>

// What other processes are doing with a regular file. `file` is open for reading only.
namespace stockade {

enum class Writers : uint8_t {
  kNone,  // Or the file is another user's, of which the kernel will not say.
  kSome,
  kUnknown,  // The file is on a network file system.
};
// Whether any process has the file open for writing.
Writers writers_of(int file);
// Whether a process holds a lock of any kind on any part of the file.
bool is_locked(int file);

}  // namespace stockade
