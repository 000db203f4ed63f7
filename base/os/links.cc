#include "base/os/links.h"

#include <unistd.h>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/file_access.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {
namespace {

// Appends the real path of each link that a lookup of `path` follows, at any depth.
void collect_links(const std::string& path, std::vector<std::string>& links) {
  constexpr size_t kMostLinks = 40;  // As in the kernel.
  std::string directory = "/";
  for (const std::string_view name : split(path, '/')) {
    const std::string next = join_path(directory, name);
    struct stat status{};
    check(lstat(next.c_str(), &status), "look at {}", next);
    if (S_ISLNK(status.st_mode)) {
      if (links.size() == kMostLinks) throw Error::from_errno(ELOOP, "follow " + path);
      links.push_back(next);
      collect_links(join_path(directory, read_link(AT_FDCWD, next)), links);
    }
    directory = real_path(next);
  }
}

}  // namespace

std::string real_path(const std::string& path) {
  const Fd fd(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!fd && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP)) return {};
  check(fd.get(), "find {}", path);
  return read_link(AT_FDCWD, proc_path(fd.get()));
}

Fd open_real_directory(const std::string& path, int flags) {
  return FileAccess::direct().open_real_directory(path, flags);
}

void refuse_planted_link(const std::string& path, const std::vector<std::string>& untrusted) {
  const std::string real = real_path(path);
  if (real == path || !real.starts_with('/')) return;
  std::vector<std::string> links;
  collect_links(path, links);
  for (const std::string& directory : untrusted) {
    for (const std::string& link : links) {
      if (directory.empty() || !path_within(link, directory) || path_within(real, directory))
        continue;
      throw Error(format("{} is a link that leads out of {}, to {}", link, directory, real),
                  "if that is what you mean, name it by its real path");
    }
  }
}

}  // namespace stockade
