#include "engine/images/links_in_root.h"

#include "base/error.h"
#include "base/path.h"

namespace stockade::engine {

std::string follow_links(const std::string& path,
                         const std::function<std::string(const std::string&)>& target_of) {
  constexpr int kMostLinks = 40;
  std::string real;
  std::string rest = path;
  for (int links = 0; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (name == "..") real = parent_path(real);
    if (name.empty() || name == "." || name == "..") continue;
    std::string next = join_path(real, name);
    const std::string target = target_of(next);
    if (target.empty()) {
      real = std::move(next);
      continue;
    }
    if (++links > kMostLinks)
      throw Error(format("the links on the way to {} form a loop", path), "remove one");
    if (target.starts_with('/')) real.clear();
    rest = format("{}/{}", target, rest);
  }
  return real;
}

std::string follow_links(const std::string& path, const store::View& root) {
  return follow_links(path, [&](const std::string& step) {
    const std::optional<store::Node> node = root.find(step);
    return node && node->is_link() ? store::View::link_target(*node) : "";
  });
}

}  // namespace stockade::engine
