#include "supervisor/harness/restore.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/os/tree.h"
#include "base/os/unmapped_ids.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::supervisor {
namespace {

// Returns a text that is equal for equal files (mode included) or links. Any two directories are
// equal.
std::string content_of(int root, const std::string& path, const struct stat& status) {
  const Fd parent = descend(root, parent_path(path));
  if (S_ISLNK(status.st_mode)) return "link " + read_link(parent.get(), base_name(path));
  if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? "directory" : "special";
  return format("{:o} {}", status.st_mode & 0777,
                sha256_of_file(open_beneath(parent.get(), base_name(path), O_RDONLY).get()));
}

// Makes each directory of `path`, removing anything else that stands in its place.
Fd make_directory_path(int root, const std::string& path) {
  Fd directory = duplicate(root);
  for (const std::string_view step : split(path, '/')) {
    const std::string name(step);
    const std::optional<struct stat> there = status_at(directory.get(), name);
    if (there && !S_ISDIR(there->st_mode)) remove_tree(directory.get(), name);
    if (there && S_ISDIR(there->st_mode) && (there->st_mode & S_IRWXU) != S_IRWXU)
      check(fchmodat(directory.get(), name.c_str(), (there->st_mode & 0777) | S_IRWXU, 0),
            "open up {}", path);
    directory = there && S_ISDIR(there->st_mode)
                    ? open_beneath(directory.get(), name, O_PATH | O_DIRECTORY)
                    : make_directory(directory.get(), name, 0755);
  }
  return directory;
}

void copy(int from, int to, const std::string& path, const struct stat& status,
          const Caller& writer) {
  const Fd parent = descend(from, parent_path(path));
  const std::string name = base_name(path);
  if (is_withheld(open_beneath(parent.get(), name, O_PATH | O_NOFOLLOW).get()))
    throw Error(format("{} is another user's, and the task may not read it", path),
                "let the caller read it, or leave it out");
  const Fd source = S_ISREG(status.st_mode) ? open_beneath(parent.get(), name, O_RDONLY) : Fd();
  const std::string target = S_ISLNK(status.st_mode) ? read_link(parent.get(), name) : "";
  const AsCaller as_writer(writer);
  const Fd directory = make_directory_path(to, S_ISDIR(status.st_mode) ? path : parent_path(path));
  if (source)
    copy_bytes(
        source.get(),
        open_at(directory.get(), name, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & 0777).get());
  if (!target.empty())
    check(symlinkat(target.c_str(), directory.get(), name.c_str()), "make the link {}", path);
}

}  // namespace

void sync_matching_files(int from, int to, const std::vector<std::string>& patterns,
                         const Caller& writer) {
  auto wanted = find_matches(from, patterns);
  const auto found = find_matches(to, patterns);
  for (auto entry = found.rbegin(); entry != found.rend(); ++entry) {
    const auto& [path, status] = *entry;
    const auto same = wanted.find(path);
    const bool may_be_same =
        same != wanted.end() && (S_ISDIR(status.st_mode) || same->second.st_size == status.st_size);
    if (may_be_same && content_of(from, path, same->second) == content_of(to, path, status)) {
      wanted.erase(same);
      continue;
    }
    const AsCaller as_writer(writer);
    remove_tree(make_directory_path(to, parent_path(path)).get(), base_name(path));
  }
  for (const auto& [path, status] : wanted) copy(from, to, path, status, writer);
}

}  // namespace stockade::supervisor
