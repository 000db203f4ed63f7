#include "base/os/file_use.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

namespace stockade {
namespace {

// These refuse a lease that their server has not granted, as if the file were in use.
bool leases_need_a_server(int file) {
  struct statfs system{};
  if (fstatfs(file, &system) < 0) return false;
  const auto type = static_cast<uint32_t>(system.f_type);
  return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

}  // namespace

// The kernel refuses a read lease while any process has the file open for writing.
Writers writers_of(int file) {
  fcntl(file, F_SETSIG, SIGURG);  // A broken lease would otherwise end this process with SIGIO.
  if (fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
    fcntl(file, F_SETLEASE, F_UNLCK);
    return Writers::kNone;
  }
  if (errno != EAGAIN) return Writers::kNone;
  return leases_need_a_server(file) ? Writers::kUnknown : Writers::kSome;
}

bool is_locked(int file) {
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK) return true;
  if (flock(file, LOCK_EX | LOCK_NB) < 0) return errno == EWOULDBLOCK;
  flock(file, LOCK_UN);
  return false;
}

}  // namespace stockade
