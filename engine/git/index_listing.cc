#include "engine/git/index_listing.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::engine {

// Each entry is "TAG MODE ID STAGE", a tab and the path. A task's index may be out of order.
IndexListing::IndexListing(std::string text) : text_(std::move(text)) {
  const std::vector<std::string_view> lines = split(text_, '\0');
  entries_.reserve(lines.size());
  for (const std::string_view line : lines) {
    const size_t tab = line.find('\t');
    entries_.push_back({line.substr(tab + 1), line.substr(2, tab - 2), line[0] == 'S'});
  }
  if (!std::ranges::is_sorted(entries_, {}, &Entry::path))
    std::ranges::stable_sort(entries_, {}, &Entry::path);
}

std::string IndexListing::value_at(std::string_view path) const {
  std::vector<std::string_view> stages;
  for (const Entry& entry : std::ranges::equal_range(entries_, path, {}, &Entry::path))
    stages.push_back(entry.stage);
  return join(stages, ",");
}

bool IndexListing::is_sparse(std::string_view path) const {
  return std::ranges::any_of(std::ranges::equal_range(entries_, path, {}, &Entry::path),
                             &Entry::is_sparse);
}

std::vector<std::string> IndexListing::paths_beneath(const std::string& directory) const {
  const std::string lead = directory + "/";
  std::vector<std::string> paths;
  for (auto entry = std::ranges::lower_bound(entries_, std::string_view(lead), {}, &Entry::path);
       entry != entries_.end() && entry->path.starts_with(lead); ++entry)
    paths.emplace_back(entry->path);
  return paths;
}

std::set<std::string> IndexListing::paths_differing_from(const IndexListing& other) const {
  std::set<std::string> paths;
  auto ours = entries_.begin();
  auto theirs = other.entries_.begin();
  while (ours != entries_.end() || theirs != other.entries_.end()) {
    const int order = ours == entries_.end()           ? 1
                      : theirs == other.entries_.end() ? -1
                                                       : ours->path.compare(theirs->path);
    if (order != 0 || ours->stage != theirs->stage)
      paths.emplace(order > 0 ? theirs->path : ours->path);
    if (order <= 0) ++ours;
    if (order >= 0) ++theirs;
  }
  return paths;
}

}  // namespace stockade::engine
