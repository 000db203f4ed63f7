#include "sandbox/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/fd.h"

namespace stockade::sandbox {

bool restrict_files_to_root() {
  // Every right of ABI 2, which Linux 5.19 brought.
  constexpr uint64_t kEveryRight = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
  const landlock_ruleset_attr handled{.handled_access_fs = kEveryRight};
  const long result = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  if (result < 0 && (errno == ENOSYS || errno == EOPNOTSUPP)) return false;
  const Fd ruleset(check(result, "make a Landlock ruleset"));

  // The kernel opens a message queue through a mount of its own, which is not beneath the root.
  for (const char* path : {"/", "/dev/mqueue"}) {
    const Fd root = open_at(AT_FDCWD, path, O_PATH);
    const landlock_path_beneath_attr rule{.allowed_access = kEveryRight, .parent_fd = root.get()};
    check(syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
          "add a Landlock rule");
  }
  check(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "enforce Landlock");
  return true;
}

}  // namespace stockade::sandbox
