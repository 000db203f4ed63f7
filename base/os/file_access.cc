#include "base/os/file_access.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.h"
#include "base/os/tree.h"
#include "base/text.h"

namespace stockade {
namespace {

constexpr uint64_t kStayBeneath = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV;

bool is_absence(long result) {
  return result < 0 && (errno == ENOENT || errno == ENOTDIR);
}

// The kernel would read another path than the one that was checked, such as ".." for "..\0".
const char* whole(const std::string& path) {
  if (path.find('\0') != std::string::npos)
    throw Error("a path holds a NUL", "take it out", EINVAL);
  return path.c_str();
}

}  // namespace

const FileAccess& FileAccess::direct() {
  static const FileAccess access;
  return access;
}

long FileAccess::try_open(int directory, const std::string& path, int flags, mode_t mode,
                          uint64_t resolve) const {
  if (resolve == 0) return openat(directory, whole(path), flags | O_CLOEXEC, mode);
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC), .resolve = resolve};
  return syscall(SYS_openat2, directory, whole(path), &how, sizeof how);
}

Fd FileAccess::open_at(int directory, const std::string& path, int flags, mode_t mode) const {
  return Fd(check(try_open(directory, path, flags, mode, 0), "open {}", path));
}

Fd FileAccess::open_if_present(int directory, const std::string& path, int flags) const {
  const long fd = try_open(directory, path, flags, 0, 0);
  return is_absence(fd) ? Fd() : Fd(check(fd, "open {}", path));
}

Fd FileAccess::open_beneath(int directory, const std::string& path, int flags) const {
  const std::string name = path.empty() ? "." : path;
  return Fd(check(try_open(directory, name, flags, 0, kStayBeneath), "open {}", name));
}

Fd FileAccess::open_real_directory(const std::string& path, int flags) const {
  const long fd = try_open(AT_FDCWD, path, flags | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
  if (fd < 0 && errno == ELOOP)
    throw Error(ErrorKind::kConflict, format("{} has become a link", path),
                "put the directory back", ELOOP);
  return Fd(check(fd, "open {}", path));
}

Fd FileAccess::descend(int root, std::string_view path) const {
  Fd directory = duplicate(root);
  for (const std::string_view name : split(path, '/')) {
    const long next =
        try_open(directory.get(), std::string(name), O_PATH | O_DIRECTORY, 0, kStayBeneath);
    if (is_absence(next) || (next < 0 && (errno == ELOOP || errno == EXDEV))) return {};
    directory = Fd(check(next, "open {}", name));
  }
  return directory;
}

std::optional<struct stat> FileAccess::status_at(int directory, const std::string& path) const {
  struct stat status{};
  long result = fstatat(directory, whole(path), &status, AT_SYMLINK_NOFOLLOW);
  // A subclass may be able to open what this process cannot search for.
  if (result < 0 && errno == EACCES) {
    result = try_open(directory, path, O_PATH | O_NOFOLLOW, 0, 0);
    if (result >= 0) return status_of(Fd(result).get());
  }
  if (is_absence(result)) return std::nullopt;
  check(result, "look at {}", path);
  return status;
}

std::vector<std::string> FileAccess::list_directory(int directory) const {
  const Fd stream = open_at(directory, ".", O_RDONLY | O_DIRECTORY);
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 8192> batch;
  while (const ssize_t size =
             check(getdents64(stream.get(), batch.data(), batch.size()), "list a directory")) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(batch.data() + offset);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
      offset += entry->d_reclen;
    }
  }
  return names;
}

std::string FileAccess::read_file(int directory, const std::string& path, size_t limit) const {
  return read_named(open_at(directory, path, O_RDONLY | O_NOCTTY).get(), path, limit);
}

std::optional<std::string> FileAccess::read_if_present(int directory, const std::string& path,
                                                       size_t limit) const {
  const Fd file = open_if_present(directory, path, O_RDONLY | O_NOCTTY);
  return file ? std::optional(read_all(file.get(), limit)) : std::nullopt;
}

void FileAccess::replace_file(int directory, const std::string& name,
                              std::string_view bytes) const {
  stockade::replace_file(directory, name, bytes);
}

void FileAccess::replace_file_durably(int directory, const std::string& name,
                                      std::string_view bytes) const {
  stockade::replace_file_durably(directory, name, bytes);
}

void FileAccess::remove_tree(int parent, const std::string& name) const {
  stockade::remove_tree(parent, name);
}

std::optional<std::string> FileAccess::read_xattr(int fd, const std::string& name) const {
  std::array<char, PATH_MAX> value;
  const ssize_t size = getxattr(proc_path(fd).c_str(), name.c_str(), value.data(), value.size());
  if (size < 0 && (errno == ENODATA || errno == EOPNOTSUPP)) return std::nullopt;
  return std::string(value.data(), check(size, "read an overlay's mark"));
}

Fd FileAccess::open_setting(const std::string& path) const {
  return open_at(AT_FDCWD, path, O_RDONLY | O_NOCTTY);
}

Fd FileAccess::open_setting_if_present(const std::string& path) const try {
  return open_setting(path);
} catch (const Error& error) {
  if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
  return {};
}

uid_t FileAccess::state_owner() const {
  return getuid();
}

uint64_t FileAccess::tree_size(int directory) const {
  return stockade::tree_size(directory);
}

}  // namespace stockade
