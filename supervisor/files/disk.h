#pragma once

#include <cstdint>
#include <optional>

#include "sandbox/mount.h"

namespace stockade::supervisor {

// Where a task's layers are while it runs: files/ of its directory, or under a disk limit, a file
// system of that size that begins with what files/ holds.
class Disk {
 public:
  Disk(int task_directory, std::optional<uint64_t> limit, bool privileged);

  int layers() const { return mount_ ? mount_->fd() : files_.get(); }
  // Leaves in files/ all that the task keeps, and nothing else. The task's mounts must have gone.
  void save_layers();

  // The same, for a task whose supervisor died.
  static void recover(int task_directory);

 private:
  int directory_;
  Fd files_;
  std::optional<sandbox::StagedMount> mount_;
};

}  // namespace stockade::supervisor
