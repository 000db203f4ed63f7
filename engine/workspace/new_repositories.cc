#include "engine/workspace/new_repositories.h"

#include <algorithm>
#include <climits>

#include "base/path.h"
#include "base/text.h"
#include "engine/git/repository_changes.h"
#include "engine/scratch_directory.h"

namespace stockade::engine {
namespace {

bool is_git_directory(const store::View& view, const std::string& path) {
  return view.find(path + "/HEAD") && view.find(path + "/objects") && view.find(path + "/refs");
}

// A submodule is usually named after its path.
std::string work_tree_for(const std::string& git_directory) {
  constexpr std::string_view kModules = ".git/modules/";
  const size_t at = git_directory.rfind(kModules);
  return at == std::string::npos ? parent_path(git_directory)
                                 : std::string(git_directory).erase(at, kModules.size());
}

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
  for (const ChangeSet::Item& item : changes.items()) {
    const std::string name = parent_path(item.path);
    const store::Change place{.root = item.change.root, .path = parent_path(item.change.path)};
    if (!is_among(base_name(item.path), "HEAD objects refs") || name.empty() ||
        found.contains(name) || (!with_ignored && !item.ignored_under.empty()) ||
        !is_git_directory(changes.view(place), place.path) ||
        is_git_directory(changes.base_view(place), place.path))
      continue;
    found[name] = read_new_repository(changes, place, work_tree_for(name));
  }
  return found;
}

}  // namespace stockade::engine
