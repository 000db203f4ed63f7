#include "engine/workspace/repositories.h"

#include <algorithm>
#include <climits>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/alternates.h"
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
  if (key == GitState::kCheckedOut || is_of_operation(key) || is_operation_ref(key)) return {};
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

bool is_hidden_from_task(const ChangeSet& changes, const store::Change& place) {
  return is_hidden(changes.definition().roots.at(place.root).hidden, place.path);
}

std::set<std::string> GitLocation::busy_branches(const ChangeSet& changes) const {
  const store::Change place = changes.change_at(directories.common + "/worktrees");
  const store::View& host = changes.host_view(place);
  const std::string common = parent_path(place.path);
  std::set<std::string> others = {""};
  if (const std::optional<store::Node> linked = host.find(place.path);
      linked && linked->is_directory()) {
    for (const std::string& other : host.names(*linked)) others.insert("worktrees/" + other);
  }
  others.erase(path_within(directories.own, directories.common).value_or(""));
  std::set<std::string> branches;
  for (const std::string& other : others) {
    for (const char* file : {"rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"}) {
      const std::string text(trim(text_in(host, join_path(join_path(common, other), file))));
      if (!text.empty())
        branches.insert(text.starts_with("refs/") ? text
                                                  : format("{}{}", GitState::kBranches, text));
    }
  }
  return branches;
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
  const std::string tip = tip_of(change.key, change.to);
  const RepositoryChanges::Commit* commit = changes->find_commit(tip);
  Holding worst;
  if (const auto held = held_commits.find(commit ? commit->id : ""); held != held_commits.end())
    worst = held->second;
  if (const auto paths = changes->paths_of_tips().find(tip);
      paths != changes->paths_of_tips().end()) {
    for (const std::string& path : paths->second) {
      if (const Hold hold = held_paths.at(path); hold > worst.hold)
        worst = {hold, "it changes " + path};
    }
  }
  if (worst.hold != Hold::kNone || releases) return worst;
  std::string reason =
      changes->is_other_object(tip) ? "it leads to no commit" : protection_of(change);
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
  repository.alternates =
      Alternates::of(
          text_in(changes.base_view(top), join_path(repository.place.common, kAlternatesFile)),
          location.directories.common, changes.definition(), changes.file_policy())
          .granted;
  RepositoryChanges::Inputs inputs{changes.base_view(top), changes.view(top), repository.place,
                                   repository.alternates};
  for (const auto& [key, part] : baseline.parts_of(location.directories.own)) {
    if (part.earlier) inputs.earlier[key] = *part.earlier;
  }
  const RepositoryChanges& read = repository.changes.emplace(
      changes.git(), caller, format("{}/{}", scratch_->path(), &repository - all_.data()), inputs);
  const auto add = [&](const std::string& path) {
    const std::string whole = join_path(location.work_tree, path);
    if (is_too_long(path) || "/" + path != normal_path("/" + path))
      throw Error("a commit or the index has a path that no file could have");
    paths_.insert(whole);
    repository.held_paths.try_emplace(path);
    if (!read.source()[key_in_index(path)].empty()) tracked_.insert(whole);
  };
  for (const RepositoryChanges::Commit& commit : read.commits())
    std::ranges::for_each(commit.paths, add);
  for (const auto& [tip, paths] : read.paths_of_tips()) std::ranges::for_each(paths, add);
  for (const GitChange& change : changes_between(read.start(), read.source())) {
    if (is_in_index(change)) add(path_in_index(change.key));
  }
}

void ChangedRepositories::hold(
    Hold hold, const std::function<bool(const std::string& path, bool is_only_submodule)>& test) {
  for (ChangedRepository& repository : all_) {
    if (!repository.changes) continue;
    for (auto& [path, held] : repository.held_paths) {
      if (held < hold && test(join_path(repository.location.work_tree, path),
                              repository.changes->is_only_submodule(path)))
        held = hold;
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
  hold(Hold::kHidden, [&](const std::string& path, bool) {
    return is_hidden_from_task(
        changes, changes.change_at(join_path(changes.definition().workspace_source, path)));
  });
}

}  // namespace stockade::engine
