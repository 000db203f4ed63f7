#include "base/os/system_links.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade {
namespace {

constexpr const char* kCacheFile = "system-links.json";
constexpr auto kLinkDirectories = std::to_array<const char*>(
    {"/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/etc/alternatives"});
constexpr auto kPackageParents =
    std::to_array<const char*>({"/usr/share", "/usr/lib", "/usr/local/share", "/usr/local/lib"});

bool is_out_of_reach(int code) {
  return code == ENOENT || code == ENOTDIR || code == EACCES || code == ELOOP ||
         code == ENAMETOOLONG;
}

// A directory's change time moves whenever a link in it is made, replaced or removed.
struct Stamp {
  std::string text;  // Empty if the directory is missing.
  int64_t changed = 0;
};

Stamp stamp_of(const std::string& path) {
  struct stat status{};
  const int result = stat(path.c_str(), &status);
  if (result < 0 && is_out_of_reach(errno)) return {};
  check(result, "look at {}", path);
  const int64_t changed = nanoseconds_of(status.st_ctim);
  return {format("{}:{}:{}", status.st_dev, status.st_ino, changed), changed};
}

std::optional<std::string> destination_of(const std::string& path) {
  try {
    return normal_path(join_path(parent_path(path), read_link(AT_FDCWD, path)));
  } catch (const Error& error) {
    if (error.code() != EINVAL && !is_out_of_reach(error.code())) throw;
    return std::nullopt;
  }
}

class LinkSearch {
 public:
  LinkSearch() {
    for (const char* directory : kLinkDirectories) follow_links_in(directory);
    std::set<std::string> packages = names_in("/etc", false);
    packages.merge(names_in("/opt", false));
    for (const char* parent : kPackageParents) {
      for (const std::string& name : names_in(parent, false)) {
        if (packages.contains(name)) follow_links_in(join_path(parent, name));
      }
    }
  }

  SystemLinks found;
  Value stamps = Object{};
  int64_t last_change = 0;

 private:
  std::set<std::string> names_in(const std::string& path, bool only_links) {
    const Stamp stamp = stamp_of(path);
    stamps.add(path, stamp.text);
    last_change = std::max(last_change, stamp.changed);
    const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
    if (!directory && is_out_of_reach(errno)) return {};
    if (!directory) throw Error::from_errno(errno, "list " + path);
    std::set<std::string> names;
    for (;;) {
      errno = 0;
      const dirent* entry = readdir(directory.get());
      if (!entry && errno != 0) throw Error::from_errno(errno, "list " + path);
      if (!entry) return names;
      const bool may_be_link = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
      if (entry->d_name[0] != '.' && (may_be_link || !only_links)) names.emplace(entry->d_name);
    }
  }

  void follow_links_in(const std::string& directory) {
    for (const std::string& name : names_in(directory, true)) {
      const std::optional<std::string> destination = destination_of(join_path(directory, name));
      if (destination && !path_within(*destination, "/etc/alternatives")) follow(*destination);
    }
  }

  // Notes every link of a chain, since the chain breaks inside a task if any part is missing.
  void follow(const std::string& first) {
    constexpr int kMostLinks = 40;  // As in the kernel.
    std::optional<std::string> path = first;
    for (int followed = 0; path && followed < kMostLinks; ++followed) {
      if (note(*path)) note(real_path(*path));
      path = destination_of(*path);
    }
  }

  bool note(const std::string& path) {
    const std::string in_etc = path_within(path, "/etc").value_or("");
    const std::string in_opt = path_within(path, "/opt").value_or("");
    if (!in_etc.empty()) found.etc.insert(in_etc);
    if (!in_opt.empty()) found.opt.insert(in_opt.substr(0, in_opt.find('/')));
    return !in_etc.empty() || !in_opt.empty();
  }
};

std::optional<SystemLinks> links_if_current(const std::string& text) {
  Value stored;
  try {
    stored = parse_byte_json(text);
  } catch (const Error&) {
    return std::nullopt;  // A crash left it half written.
  }
  for (const auto& [path, stamp] : stored["stamps"].members()) {
    if (stamp_of(path).text != stamp.text()) return std::nullopt;
  }
  const std::vector<std::string> etc = stored["etc"].texts();
  const std::vector<std::string> opt = stored["opt"].texts();
  return SystemLinks{{etc.begin(), etc.end()}, {opt.begin(), opt.end()}};
}

}  // namespace

SystemLinks SystemLinks::find() {
  return LinkSearch().found;
}

SystemLinks SystemLinks::find_cached(const std::string& state) {
  if (const auto text = read_if_present(AT_FDCWD, join_path(state, kCacheFile))) {
    if (std::optional<SystemLinks> links = links_if_current(*text)) return std::move(*links);
  }
  const int64_t began = now_nanoseconds();
  const LinkSearch search;
  // A second change within one tick of the file system's clock would leave the stamps the same.
  if (std::abs(began - search.last_change) < kNanosecondsPerSecond) return search.found;
  try {
    replace_file(open_at(AT_FDCWD, state, O_PATH | O_DIRECTORY).get(), kCacheFile,
                 to_byte_json(Object{{"stamps", search.stamps},
                                     {"etc", Value::list(search.found.etc)},
                                     {"opt", Value::list(search.found.opt)}}));
  } catch (const Error& error) {
    if (error.code() != ENOSPC && error.code() != EDQUOT) throw;  // A full disk is reported later.
  }
  return search.found;
}

}  // namespace stockade
