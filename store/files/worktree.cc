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
std::string read_pointer(int directory, const std::string& path) {
  const Fd handle(openat(directory, path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!handle && (errno == ENOENT || errno == EACCES)) return {};
  check(handle.get(), "open {}", path);
  const struct stat status = status_of(handle.get());
  if (!S_ISREG(status.st_mode) || status.st_size > PATH_MAX) return {};
  return std::string(trim(read_file(AT_FDCWD, proc_path(handle.get()), PATH_MAX)));
}

}  // namespace

std::string repository_of_worktree(int directory, const std::string& real_directory) {
  constexpr std::string_view kLead = "gitdir: ";
  const std::string pointer = read_pointer(directory, ".git");
  if (!pointer.starts_with(kLead)) return {};

  // A genuine pointer leads to REPOSITORY/worktrees/NAME.
  const std::string entry = real_path(join_path(real_directory, pointer.substr(kLead.size())));
  if (base_name(parent_path(entry)) != "worktrees" || path_within(entry, real_directory)) return {};
  const std::string back = read_pointer(AT_FDCWD, join_path(entry, "gitdir"));
  if (back.empty() || real_path(join_path(entry, back)) != join_path(real_directory, ".git")) {
    return {};
  }
  std::string repository = parent_path(parent_path(entry));
  return real_path(join_path(repository, "objects")).empty() ? std::string() : repository;
}

}  // namespace stockade::store
