#include "store/files/worktree.h"

#include <climits>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

// Returns "" unless the path is a small regular file.
std::string read_pointer(int directory, const std::string& path, off_t limit = PATH_MAX) {
  const Fd handle(openat(directory, path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!handle && (errno == ENOENT || errno == EACCES)) return {};
  check(handle.get(), "open {}", path);
  const struct stat status = status_of(handle.get());
  if (!S_ISREG(status.st_mode) || status.st_size > limit) return {};
  return std::string(trim(read_file(AT_FDCWD, proc_path(handle.get()), limit)));
}

// A submodule's repository points back with core.worktree, which git writes as one plain line.
bool is_repository_of(const std::string& repository, const std::string& real_directory) {
  constexpr off_t kLargestSettings = 1 << 20;
  constexpr std::string_view kLead = "\tworktree = ";
  for (const char* name : {"config", "config.worktree"}) {
    const std::string settings =
        read_pointer(AT_FDCWD, join_path(repository, name), kLargestSettings);
    for (const std::string_view line : split(settings, '\n')) {
      if (line.starts_with(kLead) &&
          real_path(join_path(repository, line.substr(kLead.size()))) == real_directory)
        return true;
    }
  }
  return false;
}

bool has_objects(const std::string& repository) {
  return !real_path(join_path(repository, "objects")).empty();
}

}  // namespace

std::string repository_of_worktree(int directory, const std::string& real_directory) {
  constexpr std::string_view kLead = "gitdir: ";
  const std::string pointer = read_pointer(directory, ".git");
  if (!pointer.starts_with(kLead)) return {};

  std::string entry = real_path(join_path(real_directory, pointer.substr(kLead.size())));
  if (entry.empty() || path_within(entry, real_directory) || path_within(real_directory, entry))
    return {};
  if (has_objects(entry) && is_repository_of(entry, real_directory)) return entry;
  // A linked worktree's pointer leads to REPOSITORY/worktrees/NAME.
  if (base_name(parent_path(entry)) != "worktrees") return {};
  const std::string back = read_pointer(AT_FDCWD, join_path(entry, "gitdir"));
  if (back.empty() || real_path(join_path(entry, back)) != join_path(real_directory, ".git")) {
    return {};
  }
  std::string repository = parent_path(parent_path(entry));
  return has_objects(repository) ? repository : std::string();
}

}  // namespace stockade::store
