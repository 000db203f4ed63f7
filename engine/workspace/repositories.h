#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/git/repository_changes.h"
#include "engine/scratch_directory.h"
#include "engine/workspace/change_set.h"
#include "store/files/baseline.h"
#include "store/files/git_head.h"

namespace stockade::engine {

// Like path_within(), for relative paths. The directory "" holds them all.
std::optional<std::string> relative_to(const std::string& path, const std::string& directory);

bool is_hidden_from_task(const ChangeSet& changes, const store::Change& place);

// Where a repository and one of its working trees are on the host.
struct GitLocation {
  std::string name;       // Its git directory, as ChangeSet::Item::path.
  std::string work_tree;  // Relative to the workspace.
  store::GitDirectories directories;

  // Returns a ref's name as it is shown: with `name` before it, unless that is the workspace's.
  std::string shown(const std::string& ref) const;
  // Throws unless the host's git finds that repository from that working tree.
  Repository open_on_host(const ChangeSet& changes) const;
  // Returns the branches that its other working trees on the host are rebasing or bisecting.
  std::set<std::string> busy_branches(const ChangeSet& changes) const;
};

// A repository of the base, in which the source has changed git's data.
struct ChangedRepository {
  struct Holding {
    Hold hold = Hold::kNone;
    std::string reason;
  };

  GitLocation location;
  size_t root;
  RepositoryPlace place;
  std::optional<RepositoryChanges> changes;
  std::string failure;  // Why there are no `changes`.
  std::vector<std::string> alternates;
  bool is_asked_for = false;
  // A linked worktree inside the workspace has an entry of its own, for its HEAD, index and branch.
  bool is_linked = false;
  std::set<std::string> branches_of_others;

  std::map<std::string, Hold> held_paths;       // Relative to the working tree.
  std::map<std::string, Holding> held_commits;  // Each has such a path, or follows one that has.

  // Returns what differs between `start` and the source, and is this entry's to carry.
  std::vector<GitChange> changes_since(const GitState& start) const;
  // `releases` is whether the user has asked for protected changes.
  Holding holding_of(const GitChange& change, bool releases) const;
  // Whether HEAD and the index are held back, because the commit or branch that they go with is.
  bool is_tree_held(const std::vector<GitChange>& all, bool releases) const;
};

// The repositories whose data a change set's items change. A repository that the base lacks is not
// among them, and travels as files.
class ChangedRepositories {
 public:
  // Gives the items their roles, and has git read each repository. `main` is the workspace's.
  void find(const ChangeSet& changes, const store::GitDirectories& main,
            const store::Baseline& baseline, std::vector<ChangeSet::Item>& items);

  const std::vector<ChangedRepository>& all() const { return all_; }
  std::vector<ChangedRepository>& all() { return all_; }
  // These two are about the paths of new commits and of changed entries of an index. Both take or
  // give paths relative to the workspace.
  const std::set<std::string>& paths() const { return paths_; }
  bool tracks(const std::string& path) const { return tracked_.contains(path); }

  void ask_for(size_t repository) { all_.at(repository).is_asked_for = true; }
  // Holds back each of paths() that passes `test`, with the commits that have it.
  void hold(Hold hold,
            const std::function<bool(const std::string& path, bool is_only_submodule)>& test);
  void hold_hidden_paths(const ChangeSet& changes);

 private:
  void read(const ChangeSet& changes, const store::Baseline& baseline,
            ChangedRepository& repository);

  std::optional<ScratchDirectory> scratch_;
  std::vector<ChangedRepository> all_;
  std::set<std::string> paths_;
  std::set<std::string> tracked_;
};

}  // namespace stockade::engine
