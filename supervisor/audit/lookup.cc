#include "supervisor/audit/lookup.h"

#include <elf.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <deque>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

constexpr int kMostLinks = 40;  // As in the kernel.
constexpr int kMostSteps = 1024;

// Resolves a path one name at a time. The kernel would take /proc/self for the supervisor, and
// would follow the links in /proc/PID out of the root.
class PathResolver {
 public:
  PathResolver(int root, const std::string& path, pid_t self, const std::string& chroot)
      : root_(root), self_(self) {
    push(path);
    if (!chroot.empty()) chroot_ = chroot;
  }

  ResolvedPath run(bool follows_last) {
    for (int steps = 0, links = 0; !remaining_.empty(); ++steps) {
      if (steps == kMostSteps) return stop(ResolvedPath::kCannotTell);
      std::string name = std::move(remaining_.front());
      remaining_.pop_front();
      if (resolved_ == "/proc" && (name == "self" || name == "thread-self"))
        name = std::to_string(self_);
      if (name == ".." && resolved_ == chroot_) continue;
      resolved_ = name == ".." ? parent_path(resolved_) : join_path(resolved_, name);
      const Fd fd = open_in_root(root_, resolved_);
      if (!fd) return stop(failure_at(name, errno));
      if (!S_ISLNK(status_of(fd.get()).st_mode) || (remaining_.empty() && !follows_last)) continue;
      if (++links > kMostLinks) return stop(ELOOP);
      const std::string place = std::exchange(resolved_, parent_path(resolved_));
      const std::string target = read_link(fd.get(), "");
      push(target);
      // A link of /proc leads to the file itself, whatever the process's root is.
      if (target.starts_with('/') && place.starts_with("/proc/")) resolved_ = "/";
    }
    Fd fd = open_in_root(root_, resolved_);
    const int error = fd ? 0 : errno;
    return {resolved_, error, std::move(fd)};
  }

 private:
  void push(const std::string& path) {
    if (path.starts_with('/')) resolved_ = chroot_;
    std::vector<std::string_view> names = split(path, '/');
    std::erase(names, ".");
    remaining_.insert(remaining_.begin(), names.begin(), names.end());
  }

  // Returns kCannotTell if the task's own lookup might succeed where this one failed.
  int failure_at(const std::string& name, int error) const {
    const bool may_be_reachable =
        (name.ends_with(kDeletedSuffix) && std::ranges::count(remaining_, "..") > 0) ||
        (error == ENAMETOOLONG && name.size() <= NAME_MAX) ||
        (error == EACCES && resolved_.starts_with("/proc/")) || error == EMFILE || error == ENOMEM;
    return may_be_reachable ? ResolvedPath::kCannotTell : error;
  }

  ResolvedPath stop(int error) const {
    return {join_path(resolved_, join(remaining_, "/")), error};
  }

  int root_;
  pid_t self_;
  std::string chroot_ = "/";
  std::string resolved_;
  std::deque<std::string> remaining_;
};

template <typename Bytes>
bool read_at(int fd, Bytes& bytes, uint64_t offset) {
  return pread(fd, &bytes, sizeof bytes, static_cast<off_t>(offset)) > 0;
}

std::string loader_of(int file) {
  constexpr int kMostSegments = 32;
  Elf64_Ehdr header{};
  if (!read_at(file, header, 0) || header.e_ident[EI_CLASS] != ELFCLASS64) return {};
  for (int index = 0; index < std::min<int>(header.e_phnum, kMostSegments); ++index) {
    Elf64_Phdr segment{};
    if (!read_at(file, segment, header.e_phoff + (index * sizeof segment))) break;
    std::array<char, 256> path{};
    if (segment.p_type == PT_INTERP && read_at(file, path, segment.p_offset))
      return {path.begin(), std::ranges::find(path, '\0')};
  }
  return {};
}

}  // namespace

Fd open_in_root(int root, const std::string& path) {
  const open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  return Fd(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how));
}

uint64_t mount_id_of(int fd) {
  struct statx status{};
  check(statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status), "identify a mount");
  return status.stx_mnt_id;
}

ResolvedPath look_up(int root, const std::string& path, bool follows_last, pid_t self,
                     const std::string& chroot) {
  ResolvedPath found{.fd = open_in_root(root, path)};
  found.error = found.fd ? 0 : errno;
  if (found.fd) found.status = status_of(found.fd.get());
  const bool has_no_link =
      found.fd ? !(follows_last && S_ISLNK(found.status.st_mode))
               : found.error == ENOENT && path.find(kDeletedSuffix) == std::string::npos;
  if (has_no_link && chroot.empty()) {
    found.path = normal_path(path);
    return found;
  }
  found = PathResolver(root, path, self, chroot).run(follows_last);
  if (found.fd) found.status = status_of(found.fd.get());
  return found;
}

std::string interpreter_of(const ResolvedPath& program) {
  if (!S_ISREG(program.status.st_mode)) return {};
  const Fd file(open(proc_path(program.fd.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 256> start{};
  if (!file || !read_at(file.get(), start, 0)) return {};
  std::string_view line(start.begin(), std::ranges::find(start, '\0'));
  if (line.starts_with(ELFMAG)) return loader_of(file.get());
  if (!line.starts_with("#!")) return {};
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t", 2)));
  return std::string(line.substr(0, line.find_first_of(" \t\n")));
}

}  // namespace stockade::supervisor
