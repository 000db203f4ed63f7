#include "store/empty_workspace.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::store {
namespace {

std::string prefix(uid_t owner) {
  return join_path(real_path("/var/tmp"), format("stockade-empty-{}-", owner));
}

}  // namespace

// Any user can make a directory with such a name, so the owner and the mode are checked too.
bool is_empty_workspace(const std::string& path, uid_t owner) {
  const std::optional<struct stat> status =
      path.starts_with(prefix(owner)) ? status_at(AT_FDCWD, path) : std::nullopt;
  return status && status->st_uid == owner && status->st_mode == (S_IFDIR | 0755);
}

std::string empty_workspace() {
  const std::string parent = parent_path(prefix(getuid()));
  for (const std::string& name : list_directory(open_at(AT_FDCWD, parent, O_PATH).get())) {
    if (name.starts_with("stockade-empty-") && is_empty_workspace(join_path(parent, name)))
      return join_path(parent, name);
  }
  std::string path = prefix(getuid()) + hex(random_bytes(8));
  check(fchmod(make_directory(AT_FDCWD, path, 0700).get(), 0755), "open up {}", path);
  return path;
}

}  // namespace stockade::store
