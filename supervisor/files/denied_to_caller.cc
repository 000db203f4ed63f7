#include "supervisor/files/denied_to_caller.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/os/tree.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"

namespace stockade::supervisor {
namespace {

bool has_acl(int fd) {
  return getxattr(proc_path(fd).c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

bool may(const Caller& user, int fd, int right) {
  const AsCaller as_user(user);
  return faccessat(fd, "", right, AT_EACCESS | AT_EMPTY_PATH) == 0 || errno != EACCES;
}

// A task can shed its groups, or keep them and take another uid.
bool denies_caller(int fd, const struct stat& status, const Caller& caller) {
  if (S_ISLNK(status.st_mode)) return false;
  if ((status.st_mode & S_IRWXO & ~(status.st_mode >> 3)) == 0 && !has_acl(fd)) return false;
  const Caller stranger{.uid = kFirstUnmappedId - 1, .gid = kFirstUnmappedId - 1};
  const Caller member{.uid = stranger.uid, .gid = caller.gid, .groups = caller.groups};
  return std::ranges::any_of(std::array{R_OK, W_OK, X_OK}, [&](int right) {
    return !may(caller, fd, right) && (may(stranger, fd, right) || may(member, fd, right));
  });
}

// Returns whether the file or something beneath it denies the caller. `path` is then that.
bool find_denial(int fd, const Caller& caller, std::string& path, int depth) {
  const struct stat status = status_of(fd);
  if (status.st_uid == caller.uid) return false;
  if (denies_caller(fd, status, caller)) return true;
  if (!S_ISDIR(status.st_mode) || !may(caller, fd, X_OK)) return false;
  check_depth(depth, path);
  const bool may_list = may(caller, fd, R_OK);
  for (const std::string& name : list_directory(fd)) {
    const open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
    const Fd entry(syscall(SYS_openat2, fd, name.c_str(), &how, sizeof how));
    if (!entry && (errno == ENOENT || errno == EXDEV)) continue;
    std::string inner = join_path(path, name);
    if (!find_denial(check(entry.get(), "look in {}", path), caller, inner, depth + 1)) continue;
    if (may_list) path = std::move(inner);
    return true;
  }
  return false;
}

}  // namespace

std::optional<Error> denial_of_caller(const Grant& grant, const Caller& caller) {
  std::string path = grant.source;
  if (!find_denial(grant.fd.get(), caller, path, 0)) return std::nullopt;
  return Error(
      ErrorKind::kForbidden,
      format("{}: {} gives you less than it gives other users, and a task could pass for one",
             grant.key, path),
      "grant a folder that does not hold it, or use --read or --copy");
}

}  // namespace stockade::supervisor
