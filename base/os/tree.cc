#include "base/os/tree.h"

#include <dirent.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/file_access.h"
#include "base/path.h"

namespace stockade {
namespace {

// Removes a file or an empty directory. Returns false for a directory that is not empty.
bool remove_entry(int parent, const std::string& name) {
  if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  const int result = errno == EISDIR ? unlinkat(parent, name.c_str(), AT_REMOVEDIR) : -1;
  if (result < 0 && errno == ENOTEMPTY) return false;
  check(result, "remove {}", name);
  return true;
}

// A task may have taken the permissions off its own directories.
Fd open_to_empty(int parent, const std::string& name) {
  const Fd handle = open_beneath(parent, name, O_PATH | O_DIRECTORY);
  if ((status_of(handle.get()).st_mode & S_IRWXU) != S_IRWXU) {
    check(chmod(proc_path(handle.get()).c_str(), S_IRWXU), "unlock {}", name);
  }
  return open_at(handle.get(), ".", O_RDONLY);
}

// A directory that lies too deep is moved up to `top` for a later pass, so that no tree can exhaust
// the stack or the descriptors.
void empty_directory(int directory, int top, int depth) {
  constexpr int kDeepest = 32;
  for (const std::string& name : list_directory(directory)) {
    if (remove_entry(directory, name)) continue;
    const Fd child = open_to_empty(directory, name);
    if (depth < kDeepest) {
      empty_directory(child.get(), top, depth + 1);
      remove_entry(directory, name);
    } else {
      check(renameat(directory, name.c_str(), top, hex(random_bytes(16)).c_str()), "remove {}",
            name);
    }
  }
}

void walk(int directory, const std::string& path, int depth,
          const std::function<void(const Entry&)>& visit, bool must_be_whole) {
  if (depth > kMaxTreeDepth && !must_be_whole) return;
  check_depth(depth, path);
  for (const std::string& name : list_directory(directory)) {
    const std::optional<struct stat> status = status_at(directory, name);
    if (!status) continue;
    const std::string child_path = join_path(path, name);
    visit({directory, name, child_path, *status});
    const Fd child = S_ISDIR(status->st_mode) ? descend(directory, name) : Fd();
    if (child) walk(child.get(), child_path, depth + 1, visit, must_be_whole);
  }
}

}  // namespace

void check_depth(int depth, const std::string& path) {
  if (depth <= kMaxTreeDepth) return;
  throw Error(format("{}... lies more than {} directories deep", path.substr(0, 80), kMaxTreeDepth),
              "remove or hide it");
}

std::vector<std::string> list_directory(int directory) {
  return FileAccess::direct().list_directory(directory);
}

bool is_empty_directory(int directory) {
  const Fd stream(openat(directory, ".", O_RDONLY | O_CLOEXEC));
  constexpr ssize_t kDots = 48;  // The entries "." and "..".
  alignas(dirent64) std::array<char, 512> entries;
  return stream && getdents64(stream.get(), entries.data(), entries.size()) == kDots;
}

Fd open_beneath(int directory, const std::string& path, int flags) {
  return FileAccess::direct().open_beneath(directory, path, flags);
}

Fd make_directory(int parent, const std::string& name, mode_t mode) {
  check(mkdirat(parent, name.c_str(), mode), "make the directory {}", name);
  return open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

void make_directories(const std::string& path, mode_t mode) {
  int result = mkdir(path.c_str(), mode);
  if (result < 0 && errno == ENOENT && !parent_path(path).empty()) {
    make_directories(parent_path(path), mode);
    result = mkdir(path.c_str(), mode);
  }
  if (result < 0 && errno != EEXIST) check(result, "make the directory {}", path);
}

void remove_tree(int parent, const std::string& name) {
  while (!remove_entry(parent, name)) {
    const Fd top = open_to_empty(parent, name);
    empty_directory(top.get(), top.get(), 0);
  }
}

Fd descend(int root, std::string_view path) {
  return FileAccess::direct().descend(root, path);
}

void walk_tree(int directory, const std::function<void(const Entry&)>& visit) {
  walk(directory, "", 0, visit, true);
}

uint64_t tree_size(int directory) {
  uint64_t bytes = 0;
  walk(
      directory, "", 0, [&](const Entry& entry) { bytes += entry.status.st_blocks * S_BLKSIZE; },
      false);
  return bytes;
}

void copy_bytes(int from, int to, const std::function<void(uint64_t)>& on_bytes) {
  constexpr off_t kPiece = 32 << 20;
  constexpr off_t kSmallFile = 64 << 10;
  const auto copy_range = [&](off_t& offset, off_t end) {
    while (offset < end) {
      const ssize_t sent =
          check(sendfile(to, from, &offset, std::min(kPiece, end - offset)), "copy a file");
      if (sent == 0) break;
      if (on_bytes) on_bytes(sent);
    }
  };
  if (ioctl(to, FICLONE, from) == 0) return;
  const struct stat status = status_of(from);
  const off_t size = status.st_size;
  off_t offset = 0;
  // Most files are small and have no hole. Looking for one would take four more calls.
  if (size <= kSmallFile && status.st_blocks * S_BLKSIZE >= size) return copy_range(offset, size);
  check(ftruncate(to, size), "size a copy");
  while ((offset = lseek(from, offset, SEEK_DATA)) >= 0 || errno != ENXIO) {
    const off_t end =
        check(lseek(from, check(offset, "seek in a file"), SEEK_HOLE), "seek in a file");
    check(lseek(to, offset, SEEK_SET), "seek in a copy");
    copy_range(offset, end);
    if (offset < end || offset >= size) return;  // The file shrank, or has no more data.
  }
}

bool have_same_bytes(int one, int other) {
  const off_t size = status_of(one).st_size;
  if (status_of(other).st_size != size) return false;
  const auto next_data = [&](int file, off_t offset) {
    const off_t found = lseek(file, offset, SEEK_DATA);
    return found < 0 && errno == ENXIO ? size : check(found, "seek in a file");
  };
  const size_t piece = std::min<off_t>(size, 256 << 10);
  std::string ours(piece, '\0');
  std::string theirs(piece, '\0');
  for (off_t offset = 0;
       (offset = std::min(next_data(one, offset), next_data(other, offset))) < size;) {
    const ssize_t count = check(pread(one, ours.data(), piece, offset), "read a file");
    if (count == 0 || check(pread(other, theirs.data(), count, offset), "read a file") != count ||
        ours.compare(0, count, theirs, 0, count) != 0)
      return false;
    offset += count;
  }
  return true;
}

void change_owners(int directory, const std::function<Owner(const Entry&)>& change) {
  walk_tree(directory, [&](const Entry& entry) {
    const Owner owner = change(entry);
    check(fchownat(entry.parent, entry.name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW),
          "own {}", entry.path);
  });
}

}  // namespace stockade
