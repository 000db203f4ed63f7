#include "engine/workspace/git_plan.h"

#include <algorithm>

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/committed_files.h"
#include "engine/workspace/git_roles.h"
#include "engine/workspace/protection.h"
#include "engine/workspace/uncommitted.h"

namespace stockade::engine {
namespace {

constexpr const char* kTakeAsBranch =
    "take the task's commits with --branch NAME and merge them with git, or name the files to "
    "apply";
constexpr std::string_view kEmptyBlobs =
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391 "
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813";

Error in_the_middle_of(const std::string& mark) {
  return Error(format("the task is in the middle of an operation of git's ({})", mark),
               "have the task finish it, or take it over with --protected");
}

class GitPlanner {
 public:
  explicit GitPlanner(const Review& review)
      : review_(review), releases_(review.selection().with_protected) {}

  GitPlan run() {
    const std::vector<ChangedRepository>& all = review_.repositories().all();
    std::multimap<std::string, size_t> outermost_first;
    for (size_t index = 0; index < all.size(); ++index)
      outermost_first.emplace(all[index].location.work_tree, index);
    for (const auto& [tree, index] : outermost_first) {
      try {
        plan(index, all[index]);
      } catch (const Error& error) {
        if (error.code() == ENOSPC || error.code() == EDQUOT) throw;
        plan_.conflicts.push_back(
            {all[index].location.name, error.what(), false,
             error.cure().empty() ? "name the files to apply" : error.cure()});
      }
    }
    for (Conflict& left : find_uncommitted(review_, plan_.left_trees))
      plan_.left_out.push_back(std::move(left));
    return std::move(plan_);
  }

 private:
  void plan(size_t index, const ChangedRepository& repository) {
    if (!repository.changes) {
      if (!repository.failure.empty() && repository.is_asked_for)
        throw Error("cannot be carried over: " + repository.failure);
      if (repository.failure.empty()) plan_.with_trees.insert(index);
      if (repository.failure.empty()) plan_.whole.insert(index);
      return;
    }
    const std::string& own = repository.location.directories.own;
    const store::AppliedParts& while_live = review_.task_baseline().parts_of(own);
    const store::AppliedParts& at_end = review_.baseline().parts_of(own);
    const RepositoryChanges& source = *repository.changes;
    if (while_live.empty() && at_end.empty() && repository.changes_since(source.start()).empty()) {
      plan_.with_trees.insert(index);
      plan_.whole.insert(index);
      return;
    }
    if (!repository.is_asked_for) return;
    refuse_if_base_is_unknown(index, repository);
    GitState target;
    RepositoryPlan& added =
        plan_.repositories.emplace_back(begin_plan(review_, repository, target));
    const GitState start = with_applied(source.start(), target, {&while_live, &at_end});
    const WorkingTree tree(review_, repository);
    RepositoryMerge::Inputs inputs = tree.merge_inputs(start, source.source(), target);
    inputs.task = review_.task_id();
    inputs.message = "Merge task " + review_.task_id();
    inputs.must_leave_tree = !plan_.includes({.path = repository.location.work_tree});
    const bool is_tree_held = choose_changes(index, repository, start, inputs.changes);
    added.merge = RepositoryMerge::plan(inputs);
    // The worktrees of one repository share their refs, and may have had one tip.
    std::erase_if(added.merge.writes, [&](const GitChange& change) {
      return change.key.starts_with(GitState::kKeptRefs) &&
             !kept_.emplace(repository.location.directories.common, change.key).second;
    });
    if (!is_tree_held)
      plan_.files.merge(take_committed_files(review_, repository, inputs, added.merge));
    tree.add_conflicts(added.merge, kTakeAsBranch, plan_.conflicts);
    refuse_protected_places(repository, added.merge);
    if (!added.merge.takes_tree) plan_.left_trees.insert(repository.location.work_tree);
    if (added.merge.takes_tree && !is_tree_held) plan_.with_trees.insert(index);
    refuse_operations(index, repository, added.merge, tree.new_operation(start, target));
    if (!added.merge.merge_head.empty()) {
      refuse_work_in_the_way(repository, target, added);
      add_merge_state(own, added.merge.merge_head, inputs.message);
    }
  }

  // A task's edit follows a file that the host renamed, but never to where it may not write.
  void refuse_protected_places(const ChangedRepository& repository, const RepositoryMerge& merge) {
    std::set<std::string> paths = merge.merged_paths;
    for (const GitChange& change : merge.writes) {
      if (is_in_index(change)) paths.insert(path_in_index(change.key));
    }
    const WorkingTree tree(review_, repository);
    std::set<std::string> places;
    std::set<std::string> refused;
    for (const std::string& path : paths) {
      const auto known = repository.held_paths.find(path);
      if (known != repository.held_paths.end() && known->second == Hold::kNone) continue;
      const std::string whole = join_path(repository.location.work_tree, path);
      (is_hidden_from_task(review_, tree.place_of(path)) ? refused : places).insert(whole);
    }
    refused.merge(review_.protected_among(places));
    for (const std::string& path : refused)
      plan_.conflicts.push_back(
          {path, "is protected, and the host has moved a file there that the task changed"});
  }

  // Git would not begin such a merge either.
  void refuse_work_in_the_way(const ChangedRepository& repository, const GitState& target,
                              const RepositoryPlan& plan) {
    for (const std::string& path :
         find_work_in_the_way(review_, repository, target, plan.on_host, plan.merge)) {
      plan_.in_the_way.push_back(
          {join_path(repository.location.work_tree, path),
           "has uncommitted work on the host, which git merge --abort would discard", false,
           "commit or stash it, and apply with --markers again"});
    }
  }

  // A migration took the host's repository for the base, and the host had changed it by then. If it
  // had only refreshed its index, nothing is lost.
  void refuse_if_base_is_unknown(size_t index, const ChangedRepository& repository) const {
    const std::string& own = repository.location.directories.own;
    const auto had_changed = [&](const std::string& path) {
      const store::Baseline::Entry* known = review_.baseline().find(path);
      return known && known->is_conflict;
    };
    const auto is_only_refreshed = [&] {
      return !had_changed(own + "/HEAD") && !had_changed(own + "/logs/HEAD") &&
             repository.changes->objects()
                     .try_run({"diff-index", "--cached", "--quiet", "HEAD", "--"})
                     .code == 0;
    };
    for (const Review::Item& item : review_.items()) {
      const std::string path = review_.host_path_of(item.change);
      if (item.git_role == GitRole::kData && item.repository == index && had_changed(path) &&
          !path_within(path, repository.location.directories.common + "/objects") &&
          (path != own + "/index" || !is_only_refreshed()))
        throw Error(format("{} changed on the host before the task was migrated", item.path),
                    kTakeAsBranch);
    }
  }

  // Returns whether HEAD and the index are held back.
  bool choose_changes(size_t index, const ChangedRepository& repository, const GitState& start,
                      std::vector<GitChange>& chosen) {
    const std::vector<GitChange> all = repository.changes_since(start);
    const bool is_tree_held = repository.is_tree_held(all, releases_);
    plan_.whole.insert(index);
    for (GitChange change : all) {
      if (is_operation_ref(change.key) && !change.to.empty() && !releases_)
        throw in_the_middle_of(change.key);
      const bool is_of_tree = is_in_index(change) || change.key == GitState::kHead ||
                              change.key == GitState::kCheckedOut || is_operation_ref(change.key);
      if ((is_of_tree && is_tree_held) ||
          repository.holding_of(change, releases_).hold != Hold::kNone) {
        plan_.whole.erase(index);
      } else if (!is_in_index(change) || adjust_entry(repository, change)) {
        chosen.push_back(std::move(change));
      }
    }
    return is_tree_held;
  }

  // Returns false for an entry of `git add -N`, which would otherwise stage an empty file. A file
  // that is there is never marked sparse, since git would not show its edits.
  bool adjust_entry(const ChangedRepository& repository, GitChange& change) const {
    const bool is_new_and_empty = change.from.empty() && !change.to.empty() &&
                                  is_among(split(change.to, ' ').at(1), kEmptyBlobs);
    if (!change.is_sparse && !is_new_and_empty) return true;
    const std::string path = path_in_index(change.key);
    const std::optional<store::Node> file = WorkingTree(review_, repository).in_source(path);
    if (file) change.is_sparse = false;
    const auto has_path = [&](const RepositoryChanges::Commit& commit) {
      return std::ranges::count(commit.paths, path) > 0;
    };
    return !is_new_and_empty || !file || file->status.st_size == 0 ||
           std::ranges::any_of(repository.changes->commits(), has_path);
  }

  void refuse_operations(size_t index, const ChangedRepository& repository,
                         const RepositoryMerge& merge, const std::string& name) {
    const auto is_in_the_way = [](const GitChange& change) {
      return is_in_index(change) || change.key == GitState::kHead ||
             change.key.starts_with(GitState::kBranches);
    };
    if (!name.empty() &&
        (std::ranges::any_of(merge.writes, is_in_the_way) || !merge.merge_head.empty())) {
      throw Error(format("an operation of git's is in progress on the host ({})", name),
                  "finish or abort it");
    }
    for (const Review::Item& item : review_.items()) {
      const std::string rest = relative_to(item.change.path, repository.place.own).value_or("");
      if (item.git_role == GitRole::kOperation && item.repository == index &&
          item.hold != Hold::kNone && is_among(rest.substr(0, rest.find('/')), kOperationMarks))
        throw in_the_middle_of(item.group);
    }
  }

  void add_merge_state(const std::string& own, const std::string& head,
                       const std::string& message) {
    for (const auto& [name, line] : {std::pair("MERGE_HEAD", head), {"MERGE_MSG", message}}) {
      const store::Change place = review_.change_at(join_path(own, name));
      const store::View& host = review_.host_view(place);
      plan_.merge_state[join_path(own, name)].write = {
          store::Content::of(host, host.find(place.path)),
          {store::Content::Type::kFile, 0644, sha256_hex(line + "\n")},
          line + "\n"};
    }
  }

  std::set<std::pair<std::string, std::string>> kept_;  // Git directories, and kept refs.
  const Review& review_;
  bool releases_;
  GitPlan plan_;
};

}  // namespace

bool GitPlan::includes(const ChangeSet::Item& item) const {
  if (item.git_role == GitRole::kOperation) return with_trees.contains(item.repository);
  return !Protection::repository_of_data(item.path).empty() ||
         std::ranges::none_of(left_trees, [&](const std::string& tree) {
           return relative_to(item.path, tree).has_value();
         });
}

bool GitPlan::writes_nothing() const {
  return std::ranges::all_of(repositories,
                             [](const RepositoryPlan& one) { return one.merge.writes.empty(); });
}

GitPlan plan_git(const Review& review) {
  return GitPlanner(review).run();
}

RepositoryPlan begin_plan(const ChangeSet& changes, const ChangedRepository& repository,
                          GitState& target) {
  RepositoryPlan plan{repository.location, repository.location.open_on_host(changes)};
  plan.now.stamp = plan.on_host.stamp();
  target = plan.on_host.read_state();
  plan.now.head = target[GitState::kHead];
  plan.operation = target.operation();
  plan.known = target.tips();
  target.used_elsewhere.merge(repository.location.busy_branches(changes));
  plan.objects = &repository.changes->objects();
  plan.objects->borrow_objects(repository.location.directories.common + "/objects");
  plan.objects->add_shallow_commits(text_in(changes.host_view({.root = repository.root}),
                                            join_path(repository.place.common, "shallow")));
  return plan;
}

GitState with_applied(GitState start, const GitState& host,
                      std::initializer_list<const store::AppliedParts*> oldest_first) {
  for (const store::AppliedParts* parts : oldest_first) {
    for (const auto& [key, part] : *parts) {
      if (!part.value) continue;
      const bool is_backed_out = part.replaced != *part.value && host[key] == part.replaced;
      start.set(key, is_backed_out ? part.from : *part.value);
    }
  }
  return start;
}

}  // namespace stockade::engine
