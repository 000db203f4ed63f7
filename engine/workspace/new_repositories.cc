#include "engine/workspace/new_repositories.h"

#include <algorithm>
#include <climits>

#include "base/path.h"
#include "base/text.h"
#include "engine/git/repository_changes.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/protection.h"

namespace stockade::engine {
namespace {

NewRepository read_new_repository(const ChangeSet& changes, const store::Change& place,
                                  const std::string& work_tree) try {
  const Caller& caller = changes.definition().caller;
  const ScratchDirectory scratch(changes.context(), caller);
  const RepositoryChanges read(changes.git(), caller, scratch.path(),
                               {.start = changes.base_view(place),
                                .source = changes.view(place),
                                .place = {place.path, place.path},
                                .is_new = true});
  NewRepository found;
  const auto add = [&](const std::string& path) {
    if (path.size() >= PATH_MAX || "/" + path != normal_path("/" + path))
      throw Error("no file could have that path");
    found.paths.insert(join_path(work_tree, path));
  };
  for (const RepositoryChanges::Commit& commit : read.commits())
    std::ranges::for_each(commit.paths, add);
  for (const GitChange& change : changes_between(read.start(), read.source())) {
    if (is_in_index(change)) add(path_in_index(change.key));
    if (change.key.starts_with("refs/replace/")) found.is_suspect = true;
  }
  return found;
} catch (const Error& error) {
  if (error.code() == ENOSPC || error.code() == EDQUOT) throw;
  return {.is_suspect = true};
}

}  // namespace

std::map<std::string, NewRepository> read_new_repositories(const ChangeSet& changes,
                                                           bool with_ignored) {
  std::map<std::string, NewRepository> found;
  std::set<std::string> seen;
  for (const ChangeSet::Item& item : changes.items()) {
    const std::string name = Protection::repository_of_data(item.path);
    const store::Change place{.root = item.change.root,
                              .path = Protection::repository_of_data(item.change.path)};
    if (place.path.empty() || item.git_role != GitRole::kNone || item.hold != Hold::kNone ||
        !item.change.wanted.exists() || (!with_ignored && !item.ignored_under.empty()) ||
        !seen.insert(name).second || changes.base_view(place).find(place.path + "/objects"))
      continue;
    found[name] = read_new_repository(changes, place, parent_path(name));
  }
  return found;
}

}  // namespace stockade::engine
