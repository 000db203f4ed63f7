#include "base/os/user_namespace.h"

#include <sched.h>
#include <unistd.h>

#include "base/error.h"

namespace stockade {

void map_one_id(const std::string& process, Owner inside, Owner outside) {
  write_setting(AT_FDCWD, process + "/setgroups", "deny");
  write_setting(AT_FDCWD, process + "/uid_map", format("{} {} 1\n", inside.uid, outside.uid));
  write_setting(AT_FDCWD, process + "/gid_map", format("{} {} 1\n", inside.gid, outside.gid));
}

void unshare_user_namespace() {
  const Owner self{geteuid(), getegid()};
  check(unshare(CLONE_NEWUSER), "make a user namespace");
  map_one_id("/proc/self", self, self);
}

}  // namespace stockade
