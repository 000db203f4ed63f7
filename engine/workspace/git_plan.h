#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/git/repository_merge.h"
#include "engine/git/repository_writer.h"
#include "engine/workspace/conflicts.h"
#include "engine/workspace/review.h"

namespace stockade::engine {

// What is to be written to one of the host's repositories.
struct RepositoryPlan {
  GitLocation location;
  Repository on_host;
  RepositoryWriter::Expected now;
  RepositoryMerge merge;
  const ScratchRepository* objects = nullptr;  // If set, has the objects that the host lacks.
  std::string operation;                       // As GitState::operation(), on the host.
  std::set<std::string> known;                 // The host's tips.
};

// The part of an apply that git carries.
struct GitPlan {
  std::vector<RepositoryPlan> repositories;
  std::vector<Conflict> conflicts;
  std::vector<Conflict> in_the_way;  // These stop only --markers.
  std::vector<Conflict> left_out;    // Work that has no place on the host, and stays with the task.
  store::Merges files;               // What commits decide, by host path.
  store::Merges merge_state;         // The files of a merge in progress, for --markers.

  std::set<std::string> left_trees;  // Working trees that are left alone, as GitLocation has them.
  // These two have positions among the review's repositories.
  std::set<size_t> whole;       // Nothing of git's data there is left to apply.
  std::set<size_t> with_trees;  // The host takes the source's HEAD and index, or has them.

  bool includes(const ChangeSet::Item& item) const;  // Whether the files' part may write the item.
  bool writes_nothing() const;
  bool leaves_merge() const { return !merge_state.empty(); }  // For the user to finish.
};

// Writes nothing to the host.
GitPlan plan_git(const Review& review);

// Opens a repository on the host, and lets the changes' scratch repository read its objects. The
// plan is still empty. `target` gets the repository's state.
RepositoryPlan begin_plan(const ChangeSet& changes, const ChangedRepository& repository,
                          GitState& target);
// Returns `start` with the values that applies have taken, less those that `host` has backed out.
GitState with_applied(GitState start, const GitState& host,
                      std::initializer_list<const store::AppliedParts*> oldest_first);

}  // namespace stockade::engine
