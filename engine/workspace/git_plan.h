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
  std::set<std::string> known;                 // The host's tips.
};

// The part of an apply that git carries.
struct GitPlan {
  std::vector<RepositoryPlan> repositories;
  std::vector<Conflict> conflicts;
  std::vector<Conflict> left_out;  // Work that has no place on the host, and stays with the task.
  store::Merges files;             // The state of a merge in progress, for --markers.

  std::set<std::string> left_trees;  // Working trees that are left alone, as GitLocation has them.
  // These two have positions among the review's repositories.
  std::set<size_t> whole;       // Nothing of git's data there is left to apply.
  std::set<size_t> with_trees;  // The host takes the source's HEAD and index, or has them.

  bool includes(const ChangeSet::Item& item) const;  // Whether the files' part may write the item.
  bool writes_nothing() const;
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
// Returns the inputs that an apply and a sync share, and gives git the host's attributes.
RepositoryMerge::Inputs merge_inputs(const ChangeSet& changes, const ChangedRepository& repository,
                                     const GitState& start, const GitState& end,
                                     const GitState& target);
// Adds the merge's conflicts, with their paths as a change list shows them.
void add_conflicts(const RepositoryMerge& merge, const GitLocation& location,
                   const std::string& cure, std::vector<Conflict>& conflicts);
// Returns the name of an operation that is in progress in the target and was not in the base, or
// "".
std::string new_operation(const ChangeSet& changes, const ChangedRepository& repository);

}  // namespace stockade::engine
