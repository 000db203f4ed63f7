#include "engine/git/repository_merge.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

class RepositoryMerger {
 public:
  explicit RepositoryMerger(const RepositoryMerge::Inputs& inputs)
      : inputs_(inputs),
        start_(inputs.start),
        end_(inputs.end),
        target_(inputs.target),
        merger_(inputs.source.objects(), inputs.starting_file) {}

  RepositoryMerge run() {
    const bool has_committed = end_[kCommit] != start_[kCommit];
    is_together_ = !inputs_.must_leave_tree && end_.branch() == target_.branch();
    switches_ = !inputs_.must_leave_tree && !is_together_ && can_switch() &&
                std::ranges::count(inputs_.changes, GitState::kHead, &GitChange::key) > 0;
    result_.takes_tree =
        !inputs_.must_leave_tree && (!has_committed || is_together_ || can_switch());
    std::vector<GitChange> entries;
    for (const GitChange& change : inputs_.changes) {
      if (is_in_index(change)) {
        entries.push_back(change);
      } else if (change.key == kCommit) {
        if (result_.takes_tree) take(change);
      } else if (change.key == GitState::kHead) {
        move_head(change);
      } else if (is_operation_ref(change.key)) {
        if (result_.takes_tree) move_operation(change);
      } else if (change.key.starts_with(GitState::kStash)) {
        move_stash(change);
      } else {
        move_ref(change);
      }
    }
    if (result_.takes_tree) merge_index(entries);
    const auto moved = std::ranges::find(result_.writes, target_.branch(), &GitChange::key);
    result_.commit = switches_                       ? end_[kCommit]
                     : moved == result_.writes.end() ? target_[kCommit]
                                                     : moved->to;
    return std::move(result_);
  }

 private:
  static constexpr const char* kCommit = GitState::kCheckedOut;

  // Whether the target is where the source began, and so can follow it to another branch. An apply
  // that was cut short may have moved the first branch already.
  bool can_switch() const {
    const std::string first = start_.branch();
    const std::string last = end_.branch();
    const bool is_in_place = target_.branch() == first &&
                             (target_[kCommit] == start_[kCommit] ||
                              (first != GitState::kHead && target_[kCommit] == end_[first]));
    return is_in_place && !target_.used_elsewhere.contains(last) &&
           (last == GitState::kHead || target_[last] == start_[last] ||
            target_[last] == end_[last]);
  }

  void take(const GitChange& change) {
    result_.taken[change.key] = {
        .value = change.to, .from = change.from, .replaced = target_[change.key]};
  }

  void write(const std::string& key, const std::string& value, bool is_sparse = false) {
    if (target_[key] != value && written_.insert(key).second)
      result_.writes.push_back({key, target_[key], value,
                                is_sparse || (key.starts_with(GitState::kIndex) &&
                                              target_.index->is_sparse(path_in_index(key)))});
  }

  void keep(const std::string& id) {
    if (id.empty() || !inputs_.keeps_old_tips) return;
    const GitChange kept = keeping_of(inputs_.task, id);
    write(kept.key, kept.to);
  }

  void refuse(const std::string& ref, std::string reason) {
    result_.conflicts.push_back({ref, std::move(reason)});
  }

  void move_head(const GitChange& change) {
    const bool is_detached = end_.branch() == GitState::kHead;
    if (is_together_ && is_detached) return move_ref({change.key, start_[kCommit], change.to});
    if (is_together_ || switches_) take(change);
    if (switches_) {
      const std::string left = tip_of(change.key, target_[change.key]);
      if (!inputs_.source.is_fast_forward(left, end_[kCommit])) keep(left);
      write(change.key, change.to);
    } else if (is_detached && inputs_.source.find_commit(change.to)) {
      keep(change.to);
    }
  }

  void move_operation(const GitChange& change) {
    take(change);
    const std::string ours = target_[change.key];
    if (ours != change.from && ours != change.to)
      return refuse(change.key, format("has another value {}", inputs_.place));
    write(change.key, change.to);
  }

  void move_stash(const GitChange& change) {
    take(change);
    if (change.to.empty() == target_[change.key].empty()) return;
    if (change.to.empty()) keep(tip_of(change.key, change.from));
    write(change.key, change.to);
  }

  void move_ref(const GitChange& change) {
    const std::string& key = change.key;
    const std::string ours = target_[key];
    const bool is_checked_out = key == target_.branch() && !switches_;
    if (ours == change.to) return take(change);
    if (is_checked_out && inputs_.must_leave_tree) return keep(change.to);
    take(change);
    if (target_.used_elsewhere.contains(key))
      return refuse(key, "is checked out in another worktree");
    if (is_checked_out && !is_together_)
      return refuse(key,
                    format("is checked out {}, and the other side has left it", inputs_.place));
    // The files are merged from the start's commit, whichever branch that was on.
    const std::string from = is_checked_out ? start_[kCommit] : change.from;
    if (ours == from || ours.empty()) {
      if (!inputs_.source.is_fast_forward(ours, change.to)) keep(ours);
      return write(key, change.to);
    }
    if (change.to.empty() && !inputs_.keeps_old_tips) return;
    if (change.to.empty() || (key != GitState::kHead && !key.starts_with(GitState::kBranches)))
      return refuse(key, format("has another value {}", inputs_.place));
    merge_branch({key, from, change.to}, is_checked_out);
  }

  void merge_branch(const GitChange& change, bool is_checked_out) {
    const std::string ours = target_[change.key];
    const std::string& theirs = change.to;
    const Repository& objects = inputs_.source.objects();
    const std::string base = objects.merge_base(ours, theirs);
    if (base.empty()) return refuse(change.key, "has no commit in common with the other side's");
    const std::string& from = change.from;
    const bool is_rewritten =
        base != from && !from.empty() &&
        !(objects.is_ancestor(from, ours) && objects.is_ancestor(from, theirs));
    std::string tree;
    if (base != ours && base != theirs) {
      MergedTree merged = MergedTree::of(objects, ours, theirs);
      // After a rewrite, that would keep in the history what the rewrite took out.
      if (is_checked_out && (!is_rewritten || merger_.tree_of(from) == merger_.tree_of(ours)))
        merged = merger_.with_starting_edits(std::move(merged), base, ours, theirs);
      if (!merged.conflicts.empty()) {
        if (is_checked_out && !is_rewritten) result_.merge_head = theirs;
        return add_conflicts(merged,
                             format("in commits of {}{}", change.key,
                                    is_rewritten ? ", which one side rewrote" : ""),
                             is_checked_out && !is_rewritten);
      }
      tree = merged.id;
      for (const auto& [path, entry] : objects.entries_changed(ours, tree))
        result_.merged_paths.insert(path);
    }
    const std::string& newer = base == ours ? theirs : ours;
    // A merge brings back the commits that one side has dropped.
    if (is_rewritten &&
        merger_.with_starting_edits(merger_.merge_from(from, ours, theirs), from, ours, theirs)
                .id != (tree.empty() ? merger_.tree_of(newer) : tree))
      return refuse(change.key, "was rewritten on one side, and has moved on the other");
    write(change.key, tree.empty() ? newer : commit(tree, ours, theirs));
  }

  std::string commit(const std::string& tree, const std::string& ours,
                     const std::string& theirs) const {
    Repository::Words words = inputs_.author();
    words.insert(words.end(),
                 {"commit-tree", "-p", ours, "-p", theirs, "-m", inputs_.message, tree});
    return inputs_.source.objects().line_of("make a merge commit", words);
  }

  void add_conflicts(const MergedTree& merged, const std::string& where, bool can_be_marked) {
    for (const auto& [path, words] : merged.conflicts)
      result_.conflicts.push_back({path, "changed on both sides, " + where, true, can_be_marked});
  }

  // Whether the target has added a file where a directory is needed, or the reverse.
  bool is_in_the_way(const GitChange& change) const {
    const auto is_added = [&](const std::string& key) {
      return !target_[key].empty() && start_[key].empty();
    };
    if (change.to.empty() || !change.from.empty()) return false;
    for (std::string above = parent_path(change.key); !above.empty(); above = parent_path(above)) {
      if (is_added(above)) return true;
    }
    return std::ranges::any_of(target_.index->paths_beneath(path_in_index(change.key)), is_added,
                               key_in_index);
  }

  void merge_index(const std::vector<GitChange>& changes) {
    bool overlaps = !result_.merge_head.empty();
    for (const GitChange& change : changes) {
      take(change);
      const std::string ours = target_[change.key];
      if (ours == change.from ? !is_in_the_way(change) : ours == change.to && !ours.empty())
        continue;
      if (is_unmerged(ours) || is_unmerged(change.from) || is_unmerged(change.to))
        result_.conflicts.push_back(
            {path_in_index(change.key), "has an unresolved conflict in the index", true});
      overlaps = true;
    }
    const auto is_plain = [&](const GitChange& change) {
      return !overlaps || is_unmerged(change.from) || is_unmerged(change.to);
    };
    CommitMerger::Entries theirs;
    for (const GitChange& change : changes) {
      if (is_plain(change)) {
        write(change.key, change.to, change.is_sparse);
      } else if (!is_unmerged(target_[change.key])) {
        theirs[path_in_index(change.key)] = change.to;
      }
    }
    if (!theirs.empty()) merge_entries(theirs);
  }

  // The three trees are the target's commit, with the entries that either side has changed.
  void merge_entries(const CommitMerger::Entries& theirs) {
    CommitMerger::Entries ours;
    CommitMerger::Entries base;
    for (const GitChange& change : changes_between(start_, target_)) {
      if (!is_in_index(change) || is_unmerged(change.from) || is_unmerged(change.to)) continue;
      ours[path_in_index(change.key)] = change.to;
      base[path_in_index(change.key)] = change.from;
    }
    for (const auto& [path, entry] : theirs) base[path] = start_[key_in_index(path)];
    const std::string base_commit = merger_.commit_with(target_[kCommit], base);
    const std::string our_commit = merger_.commit_with(base_commit, ours);
    const std::string their_commit = merger_.commit_with(base_commit, theirs);
    MergedTree merged = MergedTree::of(inputs_.source.objects(), our_commit, their_commit);
    if (result_.merge_head.empty())
      merged =
          merger_.with_starting_edits(std::move(merged), base_commit, our_commit, their_commit);
    add_conflicts(merged, "in what is staged", true);
    merged.stages.merge(inputs_.source.objects().entries_changed(our_commit, merged.id));
    for (const auto& [path, entry] : merged.stages)
      write(key_in_index(path), entry, end_.index->is_sparse(path));
  }

  const RepositoryMerge::Inputs& inputs_;
  const GitState& start_;
  const GitState& end_;
  const GitState& target_;
  CommitMerger merger_;
  bool is_together_ = false;  // Both are on one branch, or both are on none.
  bool switches_ = false;     // The target's HEAD goes to the source's branch.
  std::set<std::string> written_;
  RepositoryMerge result_;
};

}  // namespace

RepositoryMerge RepositoryMerge::plan(const Inputs& inputs) {
  return RepositoryMerger(inputs).run();
}

GitChange keeping_of(const std::string& task, const std::string& id) {
  return {format("{}{}/{}", GitState::kKeptRefs, task, id.substr(0, 12)), "", id};
}

}  // namespace stockade::engine
