#include "store/files/git_head.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/os/fd.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::store {
namespace {

std::string if_commit(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && from_hex(text) ? std::string(text) : "";
}

}  // namespace

std::string read_small_file(const std::string& path) {
  const Fd handle(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!handle && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP ||
                  errno == ENAMETOOLONG))
    return {};
  const struct stat status = status_of(check(handle.get(), "open {}", path));
  if (!S_ISREG(status.st_mode) || status.st_size > static_cast<off_t>(kDefaultReadLimit)) return {};
  const Fd file(open(proc_path(handle.get()).c_str(), O_RDONLY | O_CLOEXEC));
  return !file && errno == EACCES ? "" : read_all(check(file.get(), "open {}", path));
}

GitDirectories find_git_directories(const std::string& working_tree) {
  constexpr std::string_view kLead = "gitdir: ";
  const std::string dot_git = join_path(working_tree, ".git");
  if (!status_at(AT_FDCWD, dot_git)) return {};
  const std::string pointer = read_small_file(dot_git);
  if (!pointer.starts_with(kLead)) return {dot_git, dot_git};
  const std::string own =
      normal_path(join_path(working_tree, trim(std::string_view(pointer).substr(kLead.size()))));
  return {own, normal_path(join_path(own, trim(read_small_file(join_path(own, "commondir")))))};
}

std::string head_commit(const GitDirectories& git, const ReadText& read) {
  constexpr std::string_view kLead = "ref: refs/";
  if (git.own.empty()) return {};
  const std::string head(trim(read(join_path(git.own, "HEAD"))));
  if (!head.starts_with(kLead)) return if_commit(head);
  const std::string name = "refs/" + head.substr(kLead.size());
  if (name.find("..") != std::string::npos) return {};
  if (std::string loose = if_commit(trim(read(join_path(git.common, name)))); !loose.empty())
    return loose;
  const std::string packed = read(join_path(git.common, "packed-refs"));
  for (const std::string_view line : split(packed, '\n')) {
    if (line.ends_with(" " + name)) return if_commit(line.substr(0, line.find(' ')));
  }
  return {};
}

}  // namespace stockade::store
