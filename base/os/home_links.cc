#include "base/os/home_links.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/os/links.h"
#include "base/path.h"
#include "base/system_paths.h"
#include "base/text.h"

namespace stockade {

HomeLinks::HomeLinks(const std::string& home) {
  const std::string real_home = real_path(home);
  if (real_home == home || real_home.empty() || real_home == "/") return;
  std::string directory = "/";
  for (const std::string_view name : split(home, '/')) {
    const std::string next = join_path(directory, name);
    directory = real_path(next);
    if (directory == next) continue;
    if (directory.empty() || is_reserved_inside(next)) {
      links_.clear();
      return;
    }
    links_[next] = directory;
  }
}

std::string HomeLinks::resolve(std::string path) const {
  if (links_.empty()) return path;
  const std::string named = std::exchange(path, "/");
  for (const std::string_view name : split(named, '/')) {
    path = join_path(path, name);
    if (const auto link = links_.find(path); link != links_.end()) path = link->second;
  }
  return path;
}

bool is_reserved_inside(const std::string& path) {
  const auto holds_path = [&](const char* name) {
    return path_within(path, join_path("/", name)).has_value();
  };
  return is_among(path, "/ /etc /run /tmp /var /var/tmp") ||
         std::ranges::any_of(kSystemDirectories, holds_path) ||
         std::ranges::any_of(std::array{"dev", "proc", "sys", "run/stockade"}, holds_path);
}

}  // namespace stockade
