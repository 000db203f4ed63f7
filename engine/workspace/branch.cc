#include "engine/workspace/branch.h"

#include <algorithm>

namespace stockade::engine {
namespace {

void check_new_branch(const Review& review, const std::string& branch) {
  const std::string& workspace = review.definition().workspace_source;
  if (workspace.empty() || store::find_git_directories(workspace).own.empty())
    throw Error("--branch: the workspace is not the top of a git repository",
                "apply the files instead");
  const std::string ref = format("{}{}", GitState::kBranches, branch);
  if (branch == GitState::kHead || branch.starts_with('-') ||
      review.git().ask(workspace, {"check-ref-format", ref}).code != 0)
    throw Error(format("--branch: git does not take the name \"{}\"", branch), "choose another");
  if (review.git().ask(workspace, {"show-ref", "--verify", ref}).code == 0)
    throw Error(format("--branch: {} exists", branch), "choose a new name");
}

bool is_new_lfs_object(const Review::Item& item) {
  return item.path.starts_with(".git/") && (item.path + "/").find("/lfs/") != std::string::npos &&
         !item.change.found.exists() && !item.is_protected;
}

}  // namespace

std::optional<ApplyPlan> plan_branch(const Review& review, const std::string& branch) {
  check_new_branch(review, branch);
  GitPlan git;
  bool has_commit = false;
  for (const ChangedRepository& repository : review.repositories().all()) {
    const GitLocation& location = repository.location;
    const bool is_main = location.name == ".git";
    if (!is_main && location.name.find("/modules/") == std::string::npos) continue;
    if (!repository.failure.empty()) throw Error(repository.failure).at(location.name);
    if (!repository.changes) continue;
    const std::string tip = repository.changes->source()[GitState::kCheckedOut];
    if (tip.empty() || (!is_main && !repository.changes->find_commit(tip))) continue;
    GitState target;
    RepositoryPlan plan = begin_plan(review, repository, target);
    const GitChange change = is_main
                                 ? GitChange{format("{}{}", GitState::kBranches, branch), "", tip}
                                 : keeping_of(review.task_id(), tip);
    if (is_main) has_commit = !plan.objects->is_ancestor(tip, target[GitState::kCheckedOut]);
    const auto [hold, reason] = repository.holding_of({GitState::kCheckedOut, "", tip}, true);
    if (hold != Hold::kNone) {
      git.conflicts.push_back({location.shown(change.key),
                               format("is held back: {}, which is {}", reason, hold_name(hold)),
                               false,
                               hold == Hold::kProtected ? "read that commit, and add --protected"
                                                        : "apply the files instead"});
    }
    if (target[change.key].empty()) plan.merge.writes.push_back(change);
    git.repositories.push_back(std::move(plan));
  }
  if (!has_commit) return std::nullopt;
  ApplyPlan plan = plan_files(review, review.baseline(), {Merging::kNever, is_new_lfs_object});
  plan.add(std::move(git), Merging::kNever);
  return plan;
}

}  // namespace stockade::engine
