#include "sandbox/late_mount.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace stockade::sandbox {
namespace {

// The root's own tmpfs is read-only to the task. A copy of that mount need not be.
Fd writable_view(int directory, dev_t root) {
  if (status_of(directory).st_dev != root) return duplicate(directory);
  Fd copy(check(
      open_tree(directory, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE),
      "copy the task's root"));
  mount_attr writable{.attr_clr = MOUNT_ATTR_RDONLY};
  check(mount_setattr(copy.get(), "", AT_EMPTY_PATH, &writable, sizeof writable),
        "unlock the task's root");
  return copy;
}

}  // namespace

void attach_in_running_root(const Mount& mount, const std::string& target) {
  const bool is_directory = S_ISDIR(status_of(mount.fd()).st_mode);
  Fd point = open_at(AT_FDCWD, "/", O_PATH);
  const dev_t root = status_of(point.get()).st_dev;
  const std::vector<std::string_view> steps = split(target, '/');
  for (const std::string_view& step : steps) {
    const std::string name(step);
    const bool needs_directory = is_directory || &step != &steps.back();
    if (!status_at(point.get(), name)) {
      const Fd parent = writable_view(point.get(), root);
      check(needs_directory ? mkdirat(parent.get(), name.c_str(), 0755)
                            : mknodat(parent.get(), name.c_str(), S_IFREG, 0),
            "make the mount point {}", target);
    }
    point = open_at(point.get(), name, O_PATH | O_NOFOLLOW);
    if ((status_of(point.get()).st_mode & S_IFMT) != (needs_directory ? S_IFDIR : S_IFREG))
      throw Error(format("inside, a link or another kind of file is in the way of {}", target),
                  "give it another place, as PATH:INSIDE");
  }
  mount.attach(point.get());
}

}  // namespace stockade::sandbox
