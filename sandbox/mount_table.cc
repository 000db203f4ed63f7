#include "sandbox/mount_table.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

// The kernel writes blanks and backslashes as three octal digits.
std::string unescape(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    char c = field.front();
    field.remove_prefix(1);
    if (c == '\\' && field.size() >= 3) {
      c = static_cast<char>(((field[0] - '0') << 6) | ((field[1] - '0') << 3) | (field[2] - '0'));
      field.remove_prefix(3);
    }
    path += c;
  }
  return path;
}

}  // namespace

bool MountEntry::is_kernel_interface() const {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts",
       "devtmpfs", "efivarfs", "fusectl", "mqueue", "nsfs", "proc", "pstore", "securityfs",
       "selinuxfs", "sysfs", "tracefs"});
  return std::ranges::count(kTypes, type) > 0;
}

MountTable parse_mount_table(std::string_view mountinfo) {
  MountTable table;
  for (const std::string_view line : split(mountinfo, '\n')) {
    const auto fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) {
      throw Error(format("cannot understand the mount \"{}\"", line));
    }
    table.push_back({unescape(fields[3]), unescape(fields[4]), std::string(dash[1]),
                     std::string(fields.back())});
  }
  return table;
}

MountTable read_mount_table() {
  return parse_mount_table(read_file(AT_FDCWD, "/proc/self/mountinfo"));
}

const MountEntry* mount_holding(const MountTable& table, std::string_view path) {
  const MountEntry* holder = nullptr;
  for (const MountEntry& entry : table) {
    const bool is_nearer = !holder || entry.point.size() >= holder->point.size();
    if (is_nearer && path_within(path, entry.point)) holder = &entry;
  }
  return holder;
}

}  // namespace stockade::sandbox
