#include "engine/workspace/uncommitted.h"

#include <algorithm>

#include "base/path.h"
#include "engine/workspace/protection.h"
#include "engine/workspace/working_tree.h"

namespace stockade::engine {
namespace {

// Takes the files that the repository's commit has out of `left`, and adds what is only staged.
void compare_with_commit(const Review& review, const ChangedRepository& repository,
                         std::set<std::string>& left) {
  const RepositoryChanges& changes = *repository.changes;
  const WorkingTree tree(review, repository);
  const std::map<std::string, const Review::Item*> items = tree.items();
  std::set<std::string> paths;
  for (const auto& [path, item] : items) {
    if (item->is_chosen) paths.insert(path);
  }
  for (const GitChange& change : changes_between(changes.start(), changes.source())) {
    if (is_in_index(change)) paths.insert(path_in_index(change.key));
  }
  Repository::Entries committed =
      changes.objects().entries_in(changes.source()[GitState::kCheckedOut], paths);
  FileMatcher matcher = tree.matcher_for(paths);
  for (const std::string& path : paths) {
    const std::string key = key_in_index(path);
    const std::string whole = join_path(repository.location.work_tree, path);
    if (changes.source()[key] != committed[path] && changes.source()[key] != changes.start()[key]) {
      left.insert(whole);
    } else if (!(committed[path] + changes.start()[key]).empty() &&
               matcher.match(review.view(tree.place_of(path)), tree.in_source(path), path,
                             committed[path]) != FileMatcher::Match::kNo) {
      left.erase(whole);
    }
  }
}

}  // namespace

std::vector<Conflict> find_uncommitted(const Review& review, const std::set<std::string>& trees) {
  const auto is_left = [&](const std::string& path) {
    return std::ranges::any_of(
        trees, [&](const std::string& tree) { return relative_to(path, tree).has_value(); });
  };
  std::set<std::string> left;
  for (const Review::Item& item : review.items()) {
    const store::Change& change = item.change;
    const bool is_only_directory =
        change.wanted.digest.empty() && (change.found.is_directory() || !change.found.exists());
    if (item.is_chosen && !is_only_directory && is_left(item.path) &&
        Protection::repository_of_data(item.path).empty())
      left.insert(item.path);
  }
  std::string branch;
  for (const ChangedRepository& repository : review.repositories().all()) {
    if (!repository.changes || !is_left(repository.location.work_tree)) continue;
    compare_with_commit(review, repository, left);
    if (branch.empty() || repository.location.work_tree.empty())
      branch = repository.changes->source().branch();
  }
  std::vector<Conflict> conflicts;
  conflicts.reserve(left.size());
  for (const std::string& path : left) {
    conflicts.push_back(
        {path, "is not committed, and the host is on another branch", false,
         format(
             "go to the task's branch, {}, and apply again; or name these paths to write them here",
             branch)});
  }
  return conflicts;
}

}  // namespace stockade::engine
