#include "engine/workspace/host_work.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "engine/git/repository_files.h"
#include "engine/git/repository_writer.h"
#include "engine/workspace/apply_history.h"
#include "engine/workspace/committed_files.h"
#include "store/files/task_stacks.h"

namespace stockade::engine {
namespace {

constexpr const char* kSyncCure = "have the task resolve that, or apply it with --markers";

// If the task has gone to a branch of its own, the host's branch is merged into that one.
void aim_at_branch_of_task(const GitState& start, const GitState& target, GitState& end,
                           std::vector<GitChange>& changes) {
  const std::string branch = target.branch();
  const std::string from = start[GitState::kCheckedOut];
  const std::string to = end[GitState::kCheckedOut];
  if (end.branch() != start.branch() || end.branch() == branch || from == to) return;
  if (std::ranges::count(changes, branch, &GitChange::key) > 0 && branch != GitState::kHead)
    throw Error(format("the host has moved both its own branch and {}", branch), kSyncCure);
  std::erase_if(changes, [](const GitChange& change) { return change.key == GitState::kHead; });
  changes.push_back({branch, from, to});
  end.set(GitState::kHead, branch == GitState::kHead ? to : target[GitState::kHead]);
}

}  // namespace

bool is_ignored(IgnoredPaths& rules, const std::string& path, bool is_directory) {
  return !path.empty() &&
         (rules.covers(path, is_directory) || is_ignored(rules, parent_path(path), true));
}

HostWork::HostWork(const Context& context, const store::TaskRecord& task, int layers,
                   const store::TaskRecord& snapshot)
    : ChangeSet(context, task.definition()),
      task_(task),
      base_(task, definition_),
      git_context_(store::GitContext::of(task)),
      baseline_(layers, *context.broker),
      task_baseline_(task.fd(), *context.broker) {
  wording_ = {"in the task", "and changed on the host", {"task", "host"}};
  const store::Definition now = snapshot.definition();
  for (size_t index = 0; index < definition_.roots.size(); ++index) {
    const store::CopiedRoot& root = store::same_root_in(now, definition_.roots[index]);
    definition_.roots[index].hidden.insert(root.hidden.begin(), root.hidden.end());
    views_.push_back(store::base_view_of(snapshot, now, root.layer));
    host_views_.try_emplace(index, store::view_of(task, layers, definition_.roots[index].layer));
  }
  add_items(store::compare_bases(task, snapshot));
  repositories_.find(*this, git_context_.directories, baseline_, items_);
  for (Item& item : items_) {
    if (item.change.is_oversized)
      throw Error(format("{} is too large or too deep to be brought into a task", item.path),
                  "start a new task");
    item.is_chosen = item.git_role != GitRole::kData && !item.change.is_hidden;
  }
  follow_applies();
}

// What an apply of the live task wrote came from the task, and is no work of the host's.
void HostWork::follow_applies() {
  for (Item& item : items_) {
    const store::Baseline::Entry* entry = task_baseline_.find(host_path_of(item.change));
    if (!entry || !entry->applied || entry->merged_into == item.change.wanted) continue;
    item.other_base = entry->applied;
    if (entry->applied == item.change.wanted) item.is_chosen = false;
  }
}

std::optional<std::string> HostWork::bytes_of(const store::Content& content) const {
  return ApplyHistory(context_).find_bytes(task_.id(), content.digest);
}

std::optional<IgnoredPaths> HostWork::ignored_in_base() const {
  return IgnoredPaths::in_base(definition_, git_context_, base_);
}

// Returns whether it left out any more changes.
bool HostWork::keep_own_versions() {
  const Comparison comparison = compare_with_host(*this, {}, FileOptions().includes);
  std::set<std::string> on_both_sides;
  for (const Conflict& conflict : comparison.conflicts) on_both_sides.insert(conflict.path);
  for (const Comparison::Overlap& overlap : comparison.overlaps)
    on_both_sides.insert(overlap.item->path);
  IgnoredPaths rules = ignored_in_base().value();
  const size_t before = kept_by_task_.size();
  for (Item& item : items_) {
    const bool is_directory = item.change.wanted.is_directory() || item.change.found.is_directory();
    if (!item.is_chosen || !on_both_sides.contains(item.path) ||
        (item.git_role != GitRole::kSetting &&
         (repositories_.tracks(item.path) || !is_ignored(rules, item.path, is_directory))))
      continue;
    item.is_chosen = false;
    kept_by_task_.insert(host_path_of(item.change));
  }
  return kept_by_task_.size() > before;
}

// Git merges in a copy of the task's refs and index. The files that this changes go to the task.
void HostWork::plan_repository(ChangedRepository& repository, GitPlan& git) {
  const GitLocation& location = repository.location;
  if (!repository.changes) throw Error(repository.failure);
  RepositoryChanges& source = *repository.changes;
  const std::string& own = location.directories.own;
  GitState end = source.source();
  const GitState start = with_applied(source.start(), end, {&task_baseline_.parts_of(own)});
  std::vector<GitChange> changes = repository.changes_since(start);
  if (changes.empty()) return;

  const store::CopiedRoot& root = definition_.roots.at(repository.root);
  const store::View& in_task = host_view({.root = repository.root});
  const RepositoryPlace& place = repository.place;
  const WorkingTree tree(*this, repository);
  const ScratchDirectory scratch(context_, definition_.caller);
  ScratchRepository copy(git_, definition_.caller, scratch.path(),
                         source.objects().repository_format(), place.own != place.common);
  copy.copy_state(in_task, place);
  copy.add_objects(in_task, place);
  copy.add_shallow_commits(text_in(in_task, join_path(place.common, "shallow")));
  for (const std::string& path : repository.alternates) copy.borrow_objects(path);
  source.objects().borrow_objects(copy);
  const GitState target = copy.read_state();
  if (in_task.find(join_path(place.own, "index.lock")) ||
      !tree.new_operation(start, target).empty())
    throw Error("an operation of git's is in progress in the task", "let it finish");

  aim_at_branch_of_task(start, target, end, changes);
  RepositoryMerge::Inputs inputs = tree.merge_inputs(start, end, target);
  inputs.changes = std::move(changes);
  inputs.keeps_old_tips = false;
  inputs.message = "Merge the host's work";
  RepositoryMerge merge = RepositoryMerge::plan(inputs);
  if (!merge.takes_tree ||
      (end.branch() != start.branch() && !merge.taken.contains(GitState::kHead) &&
       end.branch() != target.branch()))
    throw Error("the host has gone to another branch than the task's", "go back to that branch");
  git.files.merge(take_committed_files(*this, repository, inputs, merge));
  tree.add_conflicts(merge, kSyncCure, git.conflicts);
  if (!merge.conflicts.empty()) return;
  source.objects().send_objects(objects_of(merge.writes), target.tips(), copy);
  RepositoryWriter writer(copy, merge.writes, {}, "stockade sync");
  writer.write_index();
  writer.write_refs();
  // Git would take a hidden file for deleted.
  std::string hidden;
  for (const GitChange& change : merge.writes) {
    if (is_in_index(change) && !change.to.empty() &&
        is_hidden_from_task(*this, tree.place_of(path_in_index(change.key))))
      hidden += path_in_index(change.key) + '\0';
  }
  if (!hidden.empty())
    copy.run("mark hidden files", {"update-index", "-z", "--assume-unchanged", "--stdin"}, hidden);
  moved_refs_.add_writes(location, merge.writes);
  for (auto& [path, write] : files_changed_in(copy, definition_.caller, in_task, place))
    git.files[join_path(root.source, path)].write = std::move(write);
}

ApplyPlan HostWork::plan() {
  GitPlan git;
  for (ChangedRepository& repository : repositories_.all()) {
    try {
      if (repository.changes || !repository.failure.empty()) plan_repository(repository, git);
    } catch (const Error& error) {
      git.conflicts.push_back({repository.location.name, error.what(), false, error.cure()});
    }
  }
  while (keep_own_versions()) continue;
  ApplyPlan plan = plan_files(*this, {}, {.more = std::move(git.files)});
  plan.add(std::move(git), Merging::kClean);
  for (Conflict& conflict : plan.conflicts) {
    if (conflict.cure.empty()) conflict.cure = kSyncCure;
  }
  return plan;
}

}  // namespace stockade::engine
