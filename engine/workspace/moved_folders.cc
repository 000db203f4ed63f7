#include "engine/workspace/moved_folders.h"

#include <map>

#include "base/path.h"

namespace stockade::engine {

std::set<size_t> find_moved_ignored_files(const Review& review) {
  const std::vector<Review::Item>& items = review.items();
  std::set<std::string> folders;  // Those that the apply makes or removes.
  // Both are by the path within such a folder.
  std::multimap<std::string, size_t> deleted;
  std::vector<std::pair<std::string, size_t>> added;
  for (size_t index = 0; index < items.size(); ++index) {
    const Review::Item& item = items[index];
    const store::Change& change = item.change;
    if (change.wanted.exists() == change.found.exists() || !item.is_asked_for || item.is_protected)
      continue;
    if (item.hold == Hold::kNone && (change.wanted.is_directory() || change.found.is_directory()))
      folders.insert(item.path);
    const std::string folder = parent_path(item.ignored_under);
    if (item.hold != Hold::kIgnored || !folders.contains(folder)) continue;
    std::string rest = path_within(item.path, folder).value();
    if (change.wanted.exists()) {
      added.emplace_back(std::move(rest), index);
    } else {
      deleted.emplace(std::move(rest), index);
    }
  }
  std::set<size_t> moved;
  for (const auto& [rest, index] : added) {
    const auto [first, last] = deleted.equal_range(rest);
    for (auto one = first; one != last; ++one) {
      const store::Change& gone = items[one->second].change;
      const store::View& base = review.base_view(gone);
      if (store::Content::of(base, base.find(gone.path)) != items[index].change.wanted) continue;
      moved.insert({index, one->second});
      deleted.erase(one);
      break;
    }
  }
  return moved;
}

}  // namespace stockade::engine
