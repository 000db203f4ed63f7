#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stockade::sandbox {

// A line of /proc/PID/mountinfo.
struct MountEntry {
  std::string root;  // The directory of the file system that is mounted.
  std::string point;
  std::string type;
  std::string options;  // The file system's options, not the mount's.

  // Whether it shows the kernel's state rather than files.
  bool is_kernel_interface() const;
};

using MountTable = std::vector<MountEntry>;

MountTable parse_mount_table(std::string_view mountinfo);
MountTable read_mount_table();

// Returns the mount on which `path`, which has no links, lies. Null only inside a chroot.
const MountEntry* mount_holding(const MountTable& table, std::string_view path);

}  // namespace stockade::sandbox
