#include "engine/git/git_state.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::engine {

std::string GitState::operator[](const std::string& key) const {
  if (const auto found = values.find(key); found != values.end()) return found->second;
  return key.starts_with(kIndex) ? index->value_at(path_in_index(key)) : "";
}

std::string GitState::branch() const {
  const std::string head = (*this)[kHead];
  return head.starts_with(kSymbolic) ? head.substr(kSymbolic.size()) : kHead;
}

std::string GitState::operation() const {
  for (const auto& [key, value] : values) {
    if (is_operation_ref(key) && !value.empty()) return key;
  }
  return {};
}

std::set<std::string> GitState::tips() const {
  std::set<std::string> ids;
  for (const auto& [key, value] : values) {
    if (std::string tip = tip_of(key, value); !tip.empty()) ids.insert(std::move(tip));
  }
  return ids;
}

std::vector<GitChange> changes_between(const GitState& from, const GitState& to) {
  std::set<std::string> keys;
  for (const std::string& path : from.index->paths_differing_from(*to.index))
    keys.insert(key_in_index(path));
  for (const GitState* state : {&from, &to}) {
    for (const auto& [key, value] : state->values) keys.insert(key);
  }
  std::vector<GitChange> changes;
  for (const std::string& key : keys) {
    GitChange change{key, from[key], to[key]};
    if (change.from == change.to || key.starts_with("refs/remotes/") ||
        key.starts_with("refs/prefetch/") || key.starts_with(GitState::kKeptRefs) ||
        key.starts_with(GitState::kStash))
      continue;
    change.is_sparse = is_in_index(change) && to.index->is_sparse(path_in_index(key));
    changes.push_back(std::move(change));
  }
  for (const GitState* state : {&from, &to}) {
    for (auto key = state->stashes.rbegin(); key != state->stashes.rend(); ++key) {
      if (keys.erase(*key) > 0 && from[*key].empty() != to[*key].empty())
        changes.push_back({*key, from[*key], to[*key]});
    }
  }
  for (const std::string& key : keys) {
    if (key.starts_with(GitState::kStash) && to[key].empty() && !from[key].empty())
      changes.push_back({key, from[key], ""});
  }
  return changes;
}

std::string tip_of(const std::string& key, const std::string& value) {
  if (value.empty() || key.starts_with(GitState::kIndex)) return {};
  if (key.starts_with(GitState::kStash)) return key.substr(GitState::kStash.size());
  return value.starts_with(GitState::kSymbolic) ? "" : value;
}

// A submodule's commit is in another repository.
std::vector<std::string> objects_of(const GitChange& change) {
  if (std::string tip = tip_of(change.key, change.to); !tip.empty()) return {std::move(tip)};
  std::vector<std::string> ids;
  if (!is_in_index(change)) return ids;
  for (const std::string_view stage : split(change.to, ',')) {
    if (!is_submodule(stage)) ids.emplace_back(split(stage, ' ').at(1));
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

bool is_operation_ref(std::string_view key) {
  return key == "CHERRY_PICK_HEAD" || key == "REVERT_HEAD";
}

bool is_in_index(const GitChange& change) {
  return change.key.starts_with(GitState::kIndex);
}

std::string key_in_index(const std::string& path) {
  return std::string(GitState::kIndex) + path;
}

std::string path_in_index(const std::string& key) {
  return key.substr(GitState::kIndex.size());
}

bool is_submodule(std::string_view index_value) {
  return index_value.starts_with("160000");
}

bool is_unmerged(const std::string& index_value) {
  return !index_value.empty() && !index_value.ends_with(" 0");
}

}  // namespace stockade::engine
