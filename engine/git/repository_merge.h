#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/git/commit_merger.h"
#include "engine/git/repository_changes.h"
#include "store/files/baseline.h"

namespace stockade::engine {

// What a repository, the target, must change to take in the changes of another. Refs are
// fast-forwarded or merged. The index is merged three ways, as the files are.
struct RepositoryMerge {
  struct Conflict {
    std::string name;  // A path of the working tree, or a ref.
    std::string reason;
    bool is_path = false;
    bool can_be_marked = false;
  };

  struct Inputs {
    const RepositoryChanges& source;  // Its objects() must have the target's objects too.
    const GitState& start;
    const GitState& end;  // The source's state.
    const GitState& target;
    std::vector<GitChange> changes;  // From `start` to `end`, less those that are held back.
    bool must_leave_tree = false;    // The target's HEAD, its branch and its index may not change.
    bool keeps_old_tips = true;      // False if the source still has what it replaces.
    std::string task;                // Names the kept refs.
    std::string message;             // Of a merge commit.
    std::string place;               // Where the target is, as in "on the host".
    std::function<Repository::Words()> author;  // Returns git's options that name a merge's author.
    CommitMerger::StartingFile starting_file;
  };

  // Writes only to the source's scratch repository.
  static RepositoryMerge plan(const Inputs& inputs);

  // False if the source's commits belong to a branch that the target has not checked out. The
  // source's files must then stay out of the target's working tree.
  bool takes_tree = true;
  std::vector<GitChange> writes;  // To the target. With conflicts, they leave them as git would.
  store::AppliedParts taken;
  std::vector<Conflict> conflicts;
  std::string merge_head;              // Set if the merge into the target's branch has conflicts.
  std::string commit;                  // What the target then has checked out.
  std::set<std::string> merged_paths;  // What merges change in the target's branches.
};

// Returns the change that keeps a commit from being pruned, in the name of a task.
GitChange keeping_of(const std::string& task, const std::string& id);

}  // namespace stockade::engine
