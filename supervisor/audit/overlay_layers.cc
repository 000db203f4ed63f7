#include "supervisor/audit/overlay_layers.h"

#include <dirent.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::supervisor::overlay {
namespace {

// Returns one of overlayfs's attributes of `name` in `directory`. The name "." is the directory.
std::optional<std::string> read_mark(const Area& area, int directory, const std::string& name,
                                     const char* mark) {
  const std::string key = format("{}.overlay.{}", area.has_user_marks ? "user" : "trusted", mark);
  const bool is_itself = name == ".";
  const std::string path = join_path(proc_path(directory), is_itself ? "" : name);
  std::array<char, PATH_MAX> value;
  const ssize_t size =
      (is_itself ? getxattr : lgetxattr)(path.c_str(), key.c_str(), value.data(), value.size());
  if (size < 0) return std::nullopt;
  return std::string(value.data(), size);
}

bool is_whiteout_node(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

bool has_same_size_and_time(const struct stat& a, const struct stat& b) {
  return a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

// Returns the path at which the layers beneath `layer` hold more of the directory `path`. Returns
// nothing if a whiteout, a file or an opaque directory on the way hides those layers. As in the
// kernel, an absolute redirect further along the path shows them again.
std::optional<std::string> path_beneath(const Area& area, int layer, const std::string& path) {
  std::string beneath;
  bool is_cut_off = false;
  Fd directory = duplicate(layer);
  for (const std::string_view part : split(path, '/')) {
    std::string name(part);
    if (directory) {
      Fd child = open_directory(directory.get(), name, O_PATH);
      if (!child && (errno == ENOTDIR || errno == ELOOP)) return std::nullopt;
      directory = std::move(child);
    }
    if (directory && read_mark(area, directory.get(), ".", "opaque") == "y") {
      is_cut_off = true;
    } else if (directory && !area.has_user_marks) {  // With user marks, no redirect is followed.
      name = read_mark(area, directory.get(), ".", "redirect").value_or(name);
    }
    if (name.starts_with('/')) {
      is_cut_off = false;
      beneath = name.substr(1);
    } else {
      beneath = join_path(beneath, name);
    }
  }
  if (is_cut_off) return std::nullopt;
  return beneath;
}

// Opens the directories that are merged at `path`, from the top layer down.
std::vector<Fd> open_lower(const Area& area, const std::string& path, int flags) {
  std::vector<Fd> directories;
  std::optional<std::string> in_layer = path;
  for (size_t index = 0; index < area.lower.size(); ++index) {
    if (index > 0) in_layer = path_beneath(area, area.lower[index - 1], *in_layer);
    if (!in_layer) break;
    if (Fd directory = open_directory(area.lower[index], *in_layer, flags))
      directories.push_back(std::move(directory));
  }
  return directories;
}

std::optional<struct stat> lower_status(const Area& area, const std::string& path) {
  for (const Fd& parent : open_lower(area, parent_path(path), O_PATH)) {
    struct stat status{};
    if (fstatat(parent.get(), base_name(path).c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
    if (is_whiteout_node(status)) break;
    return status;
  }
  return std::nullopt;
}

}  // namespace

bool is_merged(const Area& area, int upper_directory) {
  return read_mark(area, upper_directory, ".", "origin") ||
         read_mark(area, upper_directory, ".", "redirect");
}

Difference difference_of(const Area& area, int upper_directory, const std::string& path) {
  const std::string name = base_name(path);
  const std::optional<struct stat> upper = status_at(upper_directory, name);
  if (!upper || is_whiteout_node(*upper)) return Difference::kRemoved;
  // Only a copy-up has an origin. Another file may have been given the same size and time.
  if (!read_mark(area, upper_directory, name, "origin")) return Difference::kWritten;
  if (S_ISDIR(upper->st_mode))
    return read_mark(area, upper_directory, name, "redirect") ? Difference::kWritten
                                                              : Difference::kNone;
  const std::optional<struct stat> lower = lower_status(area, path);
  const bool is_same = lower && (lower->st_mode & S_IFMT) == (upper->st_mode & S_IFMT) &&
                       has_same_size_and_time(*lower, *upper);
  return is_same ? Difference::kNone : Difference::kWritten;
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
      if (lower && lower->st_mode == upper->st_mode && has_same_size_and_time(*lower, *upper))
        visit(entry);
    }
  }
}

std::optional<std::string> LowerWalk::open_next() {
  directory_ = std::move(unopened_.back());
  unopened_.pop_back();
  shadowed_.clear();
  const bool is_top = std::exchange(is_at_top_, false);
  if (is_top && is_hidden(area_.hidden, directory_)) return std::nullopt;
  const AsCaller as_reader(area_.reader);
  for (Fd& directory : open_lower(area_, directory_, O_RDONLY)) {
    if (faccessat(directory.get(), "", X_OK, AT_EMPTY_PATH | AT_EACCESS) == 0)
      readers_.emplace_back(std::move(directory));
  }
  if (is_top && !readers_.empty()) return directory_;
  return std::nullopt;  // Any other directory was returned as an entry of its parent.
}

std::optional<std::string> LowerWalk::step() {
  if (readers_.empty()) return open_next();
  const std::optional<DirectoryReader::Entry> entry = readers_.front().next();
  if (!entry) readers_.pop_front();
  if (!entry || shadowed_.contains(entry->name)) return std::nullopt;
  if (readers_.size() > 1) shadowed_.insert(entry->name);
  if (entry->type == DT_CHR) {
    const std::optional<struct stat> status = status_at(readers_.front().fd(), entry->name);
    if (!status || is_whiteout_node(*status)) return std::nullopt;
  }
  std::string path = join_path(directory_, entry->name);
  if (is_hidden(area_.hidden, path)) return std::nullopt;
  if (entry->type == DT_DIR) unopened_.push_back(path);
  return path;
}

}  // namespace stockade::supervisor::overlay
