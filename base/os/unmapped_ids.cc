#include "base/os/unmapped_ids.h"

#include <linux/posix_acl.h>
#include <sys/xattr.h>

#include <array>

#include "base/os/fd.h"

namespace stockade {
namespace {

struct AccessList {
  struct Entry {
    uint16_t tag;
    uint16_t permissions;
    uint32_t id;
  };
  uint32_t version;
  std::array<Entry, 512> entries;  // The entries for users come first.
};

}  // namespace

// The kernel cannot make this check, because each run of a task has other ids. Any leased id is
// taken to be the task's.
bool is_withheld(int fd) {
  const struct stat file = status_of(fd);
  if (!is_unmapped_id(file.st_uid)) return false;
  const mode_t needed = S_ISDIR(file.st_mode) ? S_IXOTH : S_IROTH;
  const mode_t mask = file.st_mode >> 3;
  AccessList list{};
  getxattr(proc_path(fd).c_str(), "system.posix_acl_access", &list, sizeof list);
  for (const auto& [tag, permissions, named] : list.entries) {
    const uint32_t id = tag == ACL_GROUP_OBJ ? file.st_gid : named;
    if (id >= kFirstLeasedId && id < kFirstUnmappedId) return (permissions & mask & needed) == 0;
  }
  return ((is_unmapped_id(file.st_gid) ? file.st_mode : mask) & needed) == 0;
}

}  // namespace stockade
