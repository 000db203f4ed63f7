#include "engine/workspace/git_plan.h"

#include <algorithm>

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/workspace/comparison.h"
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

store::Change place_in_tree(const ChangeSet& changes, const GitLocation& location,
                            const std::string& path) {
  return changes.change_at(
      join_path(changes.definition().workspace_source, join_path(location.work_tree, path)));
}

Repository::Words author_on_host(const ChangeSet& changes, const GitLocation& location) {
  const std::string tree = join_path(changes.definition().workspace_source, location.work_tree);
  Repository::Words words;
  for (const auto& [key, variable] :
       {std::pair("user.name", "GIT_AUTHOR_NAME"), {"user.email", "GIT_AUTHOR_EMAIL"}}) {
    std::string value = environment_variable(variable);
    if (value.empty()) value = trim(changes.git().ask(tree, {"config", "--get", key}).output);
    if (!value.empty()) words.insert(words.end(), {"-c", format("{}={}", key, value)});
  }
  return words;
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
    RepositoryMerge::Inputs inputs =
        merge_inputs(review_, repository, start, source.source(), target);
    inputs.task = review_.task_id();
    inputs.message = "Merge task " + review_.task_id();
    inputs.must_leave_tree = !plan_.includes({.path = repository.location.work_tree});
    const bool is_tree_held = choose_changes(index, repository, start, inputs.changes);
    added.merge = RepositoryMerge::plan(inputs);
    add_conflicts(added.merge, repository.location, kTakeAsBranch, plan_.conflicts);
    if (!added.merge.takes_tree) plan_.left_trees.insert(repository.location.work_tree);
    if (added.merge.takes_tree && !is_tree_held) plan_.with_trees.insert(index);
    refuse_operations(index, repository, added.merge);
    if (!added.merge.merge_head.empty())
      add_merge_state(own, added.merge.merge_head, inputs.message);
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
      const bool is_of_tree = is_in_index(change) || change.key == GitState::kHead ||
                              change.key == GitState::kCheckedOut;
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
    const store::Change place = place_in_tree(review_, repository.location, path);
    const std::optional<store::Node> file = review_.view(place).find(place.path);
    if (file) change.is_sparse = false;
    const auto has_path = [&](const RepositoryChanges::Commit& commit) {
      return std::ranges::count(commit.paths, path) > 0;
    };
    return !is_new_and_empty || !file || file->status.st_size == 0 ||
           std::ranges::any_of(repository.changes->commits(), has_path);
  }

  void refuse_operations(size_t index, const ChangedRepository& repository,
                         const RepositoryMerge& merge) {
    const auto is_in_the_way = [](const GitChange& change) {
      return is_in_index(change) || change.key == GitState::kHead ||
             change.key.starts_with(GitState::kBranches);
    };
    if (const std::string name = new_operation(review_, repository);
        !name.empty() &&
        (std::ranges::any_of(merge.writes, is_in_the_way) || !merge.merge_head.empty())) {
      throw Error(format("an operation of git's is in progress on the host ({})", name),
                  "finish or abort it");
    }
    for (const Review::Item& item : review_.items()) {
      const std::string rest = relative_to(item.change.path, repository.place.own).value_or("");
      if (item.git_role == GitRole::kOperation && item.repository == index &&
          item.hold != Hold::kNone && is_among(rest.substr(0, rest.find('/')), kOperationMarks))
        throw Error(format("the task is in the middle of an operation of git's ({})", item.group),
                    "have the task finish it, or take it over with --protected");
    }
  }

  void add_merge_state(const std::string& own, const std::string& head,
                       const std::string& message) {
    for (const auto& [name, line] : {std::pair("MERGE_HEAD", head), {"MERGE_MSG", message}}) {
      const store::Change place = review_.change_at(join_path(own, name));
      const store::View& host = review_.host_view(place);
      plan_.files[join_path(own, name)].write = {
          store::Content::of(host, host.find(place.path)),
          {store::Content::Type::kFile, 0644, sha256_hex(line + "\n")},
          line + "\n"};
    }
  }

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
  plan.known = target.tips();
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

RepositoryMerge::Inputs merge_inputs(const ChangeSet& changes, const ChangedRepository& repository,
                                     const GitState& start, const GitState& end,
                                     const GitState& target) {
  const GitLocation& location = repository.location;
  std::set<std::string> directories = {""};
  for (const auto& [path, hold] : repository.held_paths) {
    for (std::string above = parent_path(path); directories.insert(above).second;)
      above = parent_path(above);
  }
  for (const std::string& directory : directories) {
    const store::Change place =
        place_in_tree(changes, location, join_path(directory, ".gitattributes"));
    if (const std::string text = text_in(changes.host_view(place), place.path); !text.empty())
      repository.changes->objects().set_attributes(directory, text);
  }
  const auto starting_file = [&](const std::string& path) -> std::optional<CommitMerger::File> {
    const store::Change place = place_in_tree(changes, location, path);
    const store::View& base = changes.base_view(place);
    const std::optional<store::Node> node = base.find(place.path);
    if (node && node->is_link()) return {{"120000", store::View::link_target(*node)}};
    if (!node || !node->is_file() || node->status.st_size > kLargestMergedFile) return std::nullopt;
    return {{(node->status.st_mode & S_IXUSR) != 0 ? "100755" : "100644",
             read_all(base.open_file(*node).get(), kLargestMergedFile)}};
  };
  return {.source = *repository.changes,
          .start = start,
          .end = end,
          .target = target,
          .place = changes.wording().place,
          .author = [&] { return author_on_host(changes, location); },
          .starting_file = starting_file};
}

void add_conflicts(const RepositoryMerge& merge, const GitLocation& location,
                   const std::string& cure, std::vector<Conflict>& conflicts) {
  for (const auto& [name, reason, is_path, can_be_marked] : merge.conflicts) {
    conflicts.push_back({is_path ? join_path(location.work_tree, name) : location.shown(name),
                         reason, can_be_marked, can_be_marked ? "" : cure});
  }
}

std::string new_operation(const ChangeSet& changes, const ChangedRepository& repository) {
  const store::Change top{.root = repository.root};
  for (const std::string_view name : split(kOperationMarks, ' ')) {
    const std::string path = join_path(repository.place.own, name);
    if (changes.host_view(top).find(path) && !changes.base_view(top).find(path))
      return std::string(name);
  }
  return {};
}

}  // namespace stockade::engine
