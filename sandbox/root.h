#pragma once

#include <string>

#include "sandbox/mount.h"
#include "sandbox/plan.h"

namespace stockade::sandbox {

// The task's root file system, while it is being put together. Targets are paths as the task will
// see them, and no link leads one out of the new root.
class Root {
 public:
  // Starts with /dev, /proc and /sys. The rest comes from the mount `image`, or without one from
  // the host's system directories.
  Root(const Plan& plan, Fd image);

  // Mounts at `target`, making the mount point if there is none.
  void attach(const Mount& mount, const std::string& target) const;
  // Shows `bytes` as a read-only file at the first target, and over each other target that exists.
  // The file is executable if it begins with "#!".
  void place(const std::string& bytes, const std::vector<std::string>& targets) const;
  // Makes a symbolic link at the target, unless something other than an empty directory is there.
  void add_link(const std::string& target, const std::string& destination) const;
  // Stops a path from being renamed or removed, by making it a mount point.
  void pin(const std::string& target) const;
  // Puts an empty directory or an unreadable file over the target, if there is one.
  void cover(const std::string& target) const;

  // Makes all but an image read-only, pivots into it, and lets go of the host's mounts.
  void enter() const;

 private:
  Fd resolve(const std::string& target, int flags) const;
  Fd make_mount_point(const std::string& target, bool is_directory) const;

  int add_own_directory(const char* path);
  void link_streams_of_init();
  void name_hosts(const Container& container) const;
  void add_account(const char* table, uint32_t id, const std::string& line) const;

  bool is_image_;
  bool is_read_only_;
  Mount root_;
  std::vector<Mount> own_;  // Mounts that enter() makes read-only.
};

}  // namespace stockade::sandbox
