#include "engine/workspace/repositories.h"

#include <algorithm>
#include <climits>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/git_roles.h"

namespace stockade::engine {
namespace {

bool is_of_operation(const std::string& ref) {
  return ref.starts_with("refs/bisect/") || ref.starts_with("refs/rewritten/");
}

// Other refs can change what git shows or does, as those in refs/replace do.
bool is_usual_ref(const std::string& ref) {
  return ref.starts_with(GitState::kBranches) || ref.starts_with("refs/tags/") ||
         ref.starts_with("refs/notes/") || is_of_operation(ref);
}

// Returns why the change itself is protected, whatever its commits hold, or "".
std::string protection_of(const GitChange& change) {
  const std::string& key = change.key;
  if (key == GitState::kCheckedOut || is_of_operation(key)) return {};
  if (key == GitState::kHead) {
    const bool is_odd =
        change.to.starts_with(GitState::kSymbolic) &&
        !change.to.substr(GitState::kSymbolic.size()).starts_with(GitState::kBranches);
    return is_odd ? "it names no branch" : "";
  }
  if (change.to.empty()) return "it is a deletion";
  if (key.starts_with("refs/tags/") && !change.from.empty()) return "it replaces a tag";
  return key.starts_with("refs/") && !is_usual_ref(key) ? "it is no branch, tag or note" : "";
}

bool is_too_long(const std::string& path) {
  return path.size() >= PATH_MAX || std::ranges::count(path, '/') > kMaxTreeDepth;
}

}  // namespace

std::optional<std::string> relative_to(const std::string& path, const std::string& directory) {
  return directory.empty() ? path : path_within(path, directory);
}

std::string GitLocation::shown(const std::string& ref) const {
  return name == ".git" ? ref : join_path(name, ref);
}

Repository GitLocation::open_on_host(const ChangeSet& changes) const {
  const std::string tree = join_path(changes.definition().workspace_source, work_tree);
  const HostGit::Outcome found = changes.git().ask(tree, {"rev-parse", "--absolute-git-dir"});
  if (found.code != 0) throw found.failure("find the repository of " + tree);
  if (found.output != directories.own + "\n")
    throw Error(format("the repository of {} is no longer at {}", tree, directories.own));
  return {changes.git(), tree, directories.own, {.writable = {directories.common}}};
}

std::vector<GitChange> ChangedRepository::changes_since(const GitState& start) const {
  const std::string branch = changes->source().branch();
  std::vector<GitChange> all = changes_between(start, changes->source());
  std::erase_if(all, [&](const GitChange& change) {
    const bool is_shared =
        change.key.starts_with("refs/") || change.key.starts_with(GitState::kStash);
    return is_shared &&
           (is_linked ? change.key != branch : branches_of_others.contains(change.key));
  });
  return all;
}

ChangedRepository::Holding ChangedRepository::holding_of(const GitChange& change,
                                                         bool releases) const {
  if (is_in_index(change)) {
    const auto held = held_paths.find(path_in_index(change.key));
    return held == held_paths.end() ? Holding() : Holding{held->second};
  }
  if (const RepositoryChanges::Commit* tip = changes->find_commit(tip_of(change.key, change.to))) {
    if (const auto held = held_commits.find(tip->id); held != held_commits.end())
      return held->second;
  }
  std::string reason = releases ? "" : protection_of(change);
  return {reason.empty() ? Hold::kNone : Hold::kProtected, std::move(reason)};
}

bool ChangedRepository::is_tree_held(const std::vector<GitChange>& all, bool releases) const {
  const std::string branch = changes->source().branch();
  return std::ranges::any_of(all, [&](const GitChange& change) {
    return (change.key == GitState::kHead || change.key == GitState::kCheckedOut ||
            change.key == branch) &&
           holding_of(change, releases).hold != Hold::kNone;
  });
}

void ChangedRepositories::find(const ChangeSet& changes, const store::GitDirectories& main,
                               const store::Baseline& baseline,
                               std::vector<ChangeSet::Item>& items) {
  all_ = assign_git_roles(changes, main, items);
  std::set<size_t> with_data;
  for (const ChangeSet::Item& item : items) {
    if (item.git_role == GitRole::kData) with_data.insert(item.repository);
  }
  for (const size_t index : with_data) {
    try {
      read(changes, baseline, all_[index]);
    } catch (const Error& error) {
      if (error.code() == ENOSPC || error.code() == EDQUOT) throw;
      all_[index].changes.reset();
      all_[index].failure = error.what();
    }
  }
  for (const ChangedRepository& linked : all_) {
    for (ChangedRepository& other : all_) {
      if (linked.is_linked && linked.changes &&
          linked.location.directories.common == other.location.directories.common)
        other.branches_of_others.insert(linked.changes->source().branch());
    }
  }
}

void ChangedRepositories::read(const ChangeSet& changes, const store::Baseline& baseline,
                               ChangedRepository& repository) {
  const Caller& caller = changes.definition().caller;
  if (!scratch_) scratch_.emplace(changes.context(), caller);
  const GitLocation& location = repository.location;
  const store::Change top{.root = repository.root};
  RepositoryChanges::Inputs inputs{changes.base_view(top), changes.view(top), repository.place,
                                   location.directories.common};
  for (const auto& [key, part] : baseline.parts_of(location.directories.own)) {
    if (part.earlier) inputs.earlier[key] = *part.earlier;
  }
  const RepositoryChanges& read = repository.changes.emplace(
      changes.git(), caller, format("{}/{}", scratch_->path(), &repository - all_.data()), inputs);
  const auto add = [&](const std::string& path) {
    const std::string whole = join_path(location.work_tree, path);
    if (is_too_long(path) || path.starts_with('/'))
      throw Error("a commit or the index has a path that no file could have");
    paths_.insert(whole);
    repository.held_paths.try_emplace(path);
    if (!read.source()[key_in_index(path)].empty()) tracked_.insert(whole);
  };
  for (const RepositoryChanges::Commit& commit : read.commits())
    std::ranges::for_each(commit.paths, add);
  for (const GitChange& change : changes_between(read.start(), read.source())) {
    if (is_in_index(change)) add(path_in_index(change.key));
  }
}

void ChangedRepositories::hold(Hold hold,
                               const std::function<bool(const std::string& path)>& test) {
  for (ChangedRepository& repository : all_) {
    if (!repository.changes) continue;
    for (auto& [path, held] : repository.held_paths) {
      if (held < hold && test(join_path(repository.location.work_tree, path))) held = hold;
    }
    for (const RepositoryChanges::Commit& commit : repository.changes->commits()) {
      ChangedRepository::Holding worst;
      for (const std::string& parent : commit.parents) {
        const auto held = repository.held_commits.find(parent);
        if (held != repository.held_commits.end() && held->second.hold > worst.hold)
          worst = held->second;
      }
      for (const std::string& path : commit.paths) {
        if (const Hold held = repository.held_paths.at(path); held > worst.hold)
          worst = {held, format("commit {} has {}", commit.id.substr(0, 7), path)};
      }
      if (worst.hold != Hold::kNone) repository.held_commits[commit.id] = std::move(worst);
    }
  }
}

void ChangedRepositories::hold_hidden_paths(const ChangeSet& changes) {
  const store::Definition& definition = changes.definition();
  hold(Hold::kHidden, [&](const std::string& path) {
    const std::string on_host = join_path(definition.workspace_source, path);
    const store::CopiedRoot* root = store::root_holding(definition, on_host);
    return root && is_hidden(root->hidden, path_within(on_host, root->source).value());
  });
}

}  // namespace stockade::engine
