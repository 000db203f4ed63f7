#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/workspace/apply_plan.h"
#include "engine/workspace/change_list.h"
#include "engine/workspace/conflicts.h"

// The operations that bring an ended task's work to the host. Both throw if the task has not ended,
// or if its workspace was a folder of an image.
namespace stockade::engine {

struct ApplyRequest {
  std::string task;
  Selection selection;
  bool is_dry_run = false;     // Look for conflicts, and write nothing.
  bool with_markers = false;   // Write conflicts as git does.
  bool keeps_verdict = false;  // If the task passed its checks, merge no file: they did not see it.
};

struct ApplyResult {
  bool is_applied = false;  // False after a dry run, or if conflicts kept it from writing.
  std::vector<Conflict> conflicts;
  ChangeList changes;
  bool is_verified = false;         // The task passed its checks, which also saw what is held back.
  std::vector<std::string> merged;  // The paths that get both the host's changes and the task's.
  std::vector<std::string> left;    // Those that an earlier apply wrote, and that differ now.

  Value to_value() const;
};

// Merges the selected changes into the host's files: all of them or, on a conflict, none.
ApplyResult apply_changes(const Context& context, const ApplyRequest& request);

struct BranchRequest {
  std::string task;
  std::string branch;
  bool is_dry_run = false;
};

struct BranchResult {
  std::string branch;
  bool has_commits = false;  // If the task made no commit, no branch is made.
  bool is_applied = false;

  Value to_value() const { return Object{{"applied", is_applied}, {"branch", branch}}; }
};

// Takes the task's commits as a new branch of the host's repository. The working tree is untouched.
BranchResult apply_as_branch(const Context& context, const BranchRequest& request);

}  // namespace stockade::engine
