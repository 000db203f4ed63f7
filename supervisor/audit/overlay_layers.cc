#include "supervisor/audit/overlay_layers.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"

namespace stockade::supervisor::overlay {
namespace {

bool has_mark(const Area& area, int directory, const char* mark) {
  const std::string name = format("{}.overlay.{}", area.has_user_marks ? "user" : "trusted", mark);
  return getxattr(proc_path(directory).c_str(), name.c_str(), nullptr, 0) >= 0;
}

bool is_whiteout_node(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

std::optional<struct stat> lower_status(const Area& area, const std::string& path) {
  for (const int layer : area.lower) {
    const Fd parent = open_directory(layer, parent_path(path), O_PATH);
    struct stat status{};
    if (parent && fstatat(parent.get(), base_name(path).c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
      return status;
  }
  return std::nullopt;
}

// By name, whether each entry that the lower layers show in `path` is a directory.
std::optional<std::map<std::string, bool>> list_lower(const Area& area, const std::string& path) {
  const AsCaller as_reader(area.reader);
  std::optional<std::map<std::string, bool>> entries;
  std::set<std::string> removed;
  for (const int layer : area.lower) {
    const Fd directory = open_directory(layer, path, O_RDONLY);
    if (!directory || faccessat(directory.get(), "", X_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
      continue;
    if (!entries) entries.emplace();
    for (const std::string& name : list_directory(directory.get())) {
      const std::optional<struct stat> status = status_at(directory.get(), name);
      if (!status || is_whiteout_node(*status)) removed.insert(name);
      if (status && !removed.contains(name) && !is_hidden(area.hidden, join_path(path, name)))
        entries->try_emplace(name, S_ISDIR(status->st_mode));
    }
    if (has_mark(area, directory.get(), "opaque")) break;
  }
  return entries;
}

}  // namespace

Fd open_directory(int top, const std::string& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_DIRECTORY | O_CLOEXEC),
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  return Fd(syscall(SYS_openat2, top, path.empty() ? "." : path.c_str(), &how, sizeof how));
}

bool is_merged(const Area& area, int upper_directory) {
  return has_mark(area, upper_directory, "origin") || has_mark(area, upper_directory, "redirect");
}

Difference difference_of(const Area& area, int upper_directory, const std::string& path) {
  const std::optional<struct stat> upper = status_at(upper_directory, base_name(path));
  if (!upper || is_whiteout_node(*upper)) return Difference::kRemoved;
  if (S_ISDIR(upper->st_mode)) {
    const Fd directory = open_directory(upper_directory, base_name(path), O_PATH);
    const bool is_in_place =
        has_mark(area, directory.get(), "origin") && !has_mark(area, directory.get(), "redirect");
    return is_in_place ? Difference::kNone : Difference::kWritten;
  }
  const std::optional<struct stat> lower = lower_status(area, path);
  const bool is_same = lower && (lower->st_mode & S_IFMT) == (upper->st_mode & S_IFMT) &&
                       lower->st_size == upper->st_size &&
                       lower->st_mtim.tv_sec == upper->st_mtim.tv_sec &&
                       lower->st_mtim.tv_nsec == upper->st_mtim.tv_nsec;
  // A copy that kept its size and time may still be another file: only a copy-up has an origin.
  const std::string entry = join_path(proc_path(upper_directory), base_name(path));
  const std::string origin = format("{}.overlay.origin", area.has_user_marks ? "user" : "trusted");
  return is_same && lgetxattr(entry.c_str(), origin.c_str(), nullptr, 0) >= 0
             ? Difference::kNone
             : Difference::kWritten;
}

void for_each_unchanged_copy(const Area& area, int64_t since,
                             const std::function<void(const std::string&)>& visit) {
  for (std::vector<std::string> left = {""}; !left.empty();) {
    const std::string path = std::move(left.back());
    left.pop_back();
    const Fd directory = open_directory(area.upper, path, O_PATH);
    if (!directory || (!path.empty() && !is_merged(area, directory.get()))) continue;
    for (const std::string& name : list_directory(directory.get())) {
      const std::string entry = join_path(path, name);
      const std::optional<struct stat> upper = status_at(directory.get(), name);
      if (upper && S_ISDIR(upper->st_mode)) left.push_back(entry);
      if (!upper || !S_ISREG(upper->st_mode) || nanoseconds_of(upper->st_ctim) < since) continue;
      const std::optional<struct stat> lower = lower_status(area, entry);
      if (lower && lower->st_mode == upper->st_mode && lower->st_size == upper->st_size &&
          nanoseconds_of(lower->st_mtim) == nanoseconds_of(upper->st_mtim))
        visit(entry);
    }
  }
}

bool walk_lower(const Area& area, const std::string& path,
                const std::function<void(const std::string&)>& visit) {
  if (is_hidden(area.hidden, path)) return false;
  bool is_directory = false;
  for (std::vector<std::string> left = {path}; !left.empty();) {
    const std::string directory = std::move(left.back());
    left.pop_back();
    const auto entries = list_lower(area, directory);
    if (!entries) continue;
    is_directory = true;
    for (const auto& [name, holds_more] : *entries) {
      visit(join_path(directory, name));
      if (holds_more) left.push_back(join_path(directory, name));
    }
  }
  return is_directory;
}

}  // namespace stockade::supervisor::overlay
