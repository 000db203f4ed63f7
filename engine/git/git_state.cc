#include "engine/git/git_state.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::engine {

const std::string& GitState::operator[](const std::string& key) const {
  static const std::string absent;
  const auto found = values.find(key);
  return found == values.end() ? absent : found->second;
}

void GitState::set(const std::string& key, const std::string& value) {
  if (value.empty()) {
    values.erase(key);
  } else {
    values[key] = value;
  }
}

std::string GitState::branch() const {
  const std::string& head = (*this)[kHead];
  return head.starts_with(kSymbolic) ? head.substr(kSymbolic.size()) : kHead;
}

std::set<std::string> GitState::tips() const {
  std::set<std::string> ids;
  for (const auto& [key, value] : values) {
    if (std::string tip = tip_of(key, value); !tip.empty()) ids.insert(std::move(tip));
  }
  return ids;
}

std::vector<GitChange> changes_between(const GitState& from, const GitState& to) {
  std::vector<std::pair<std::string, std::string>> differing;
  std::ranges::set_symmetric_difference(from.values, to.values, std::back_inserter(differing));
  std::vector<GitChange> changes;
  for (const auto& [key, value] : differing) {
    if (key.starts_with("refs/remotes/") || key.starts_with("refs/prefetch/") ||
        key.starts_with(GitState::kKeptRefs) || (!changes.empty() && changes.back().key == key) ||
        (key.starts_with(GitState::kStash) && !to[key].empty()))
      continue;
    changes.push_back({key, from[key], to[key], to.sparse.contains(key)});
  }
  for (auto key = to.stashes.rbegin(); key != to.stashes.rend(); ++key) {
    if (from[*key].empty()) changes.push_back({*key, "", to[*key]});
  }
  return changes;
}

std::string tip_of(const std::string& key, const std::string& value) {
  if (value.empty() || key.starts_with(GitState::kIndex)) return {};
  if (key.starts_with(GitState::kStash)) return key.substr(GitState::kStash.size());
  return value.starts_with(GitState::kSymbolic) ? "" : value;
}

// A submodule's commit is in another repository, and a partial clone may lack a sparse file.
std::vector<std::string> objects_of(const GitChange& change) {
  if (std::string tip = tip_of(change.key, change.to); !tip.empty()) return {std::move(tip)};
  std::vector<std::string> ids;
  if (!is_in_index(change) || change.is_sparse) return ids;
  for (const std::string_view stage : split(change.to, ',')) {
    if (!stage.starts_with("160000")) ids.emplace_back(split(stage, ' ').at(1));
  }
  return ids;
}

std::set<std::string> objects_of(const std::vector<GitChange>& changes) {
  std::set<std::string> ids;
  for (const GitChange& change : changes) {
    for (std::string& id : objects_of(change)) ids.insert(std::move(id));
  }
  return ids;
}

bool is_in_index(const GitChange& change) {
  return change.key.starts_with(GitState::kIndex);
}

std::string path_in_index(const std::string& key) {
  return key.substr(GitState::kIndex.size());
}

bool is_unmerged(const std::string& index_value) {
  return !index_value.empty() && !index_value.ends_with(" 0");
}

}  // namespace stockade::engine
