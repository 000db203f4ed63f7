#include "engine/workspace/apply_plan.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/os/file_use.h"
#include "base/os/links.h"
#include "base/path.h"
#include "engine/workspace/comparison.h"
#include "engine/workspace/file_merge.h"

namespace stockade::engine {
namespace {

// A new directory that holds only what git has decided is made if that is written.
ItemFilter files_to_compare(const ChangeSet& changes, const FileOptions& options) {
  if (options.more.empty()) return options.includes;
  std::set<std::string> needed;
  for (const ChangeSet::Item& item : changes.items()) {
    if (!item.is_chosen || item.change.is_implied ||
        options.more.contains(changes.host_path_of(item.change)))
      continue;
    for (std::string path = item.path; needed.insert(path).second;) path = parent_path(path);
  }
  return [needed, &options](const ChangeSet::Item& item) {
    return options.includes(item) &&
           (needed.contains(item.path) || (item.change.is_implied && !item.change.wanted.exists()));
  };
}

class ApplyPlanner {
 public:
  ApplyPlanner(const ChangeSet& changes, const store::Baseline& baseline,
               const FileOptions& options)
      : changes_(changes),
        options_(options),
        merging_(options.merging),
        baseline_(baseline),
        comparison_(compare_with_host(changes, baseline_, files_to_compare(changes, options))) {
    for (const ChangeSet::Item& item : changes.items()) {
      if (item.is_chosen && options.includes(item))
        chosen_[changes.host_path_of(item.change)] = &item;
    }
  }

  ApplyPlan run() {
    plan_.conflicts = comparison_.conflicts;
    plan_.left = comparison_.edited_since;
    const bool is_merged = merge();
    plan_.merges.insert(options_.more.begin(), options_.more.end());
    const auto is_plain = [&](const ChangeSet::Item* item) {
      const auto merge = plan_.merges.find(changes_.host_path_of(item->change));
      return merge == plan_.merges.end() || !merge->second.from;
    };
    for (const auto& [item, present] : comparison_.pending) {
      if (is_plain(item)) plan_.writes.push_back({item, present});
    }
    std::ranges::copy_if(comparison_.done, std::back_inserter(plan_.done), is_plain);
    for (const Comparison::Overlap& overlap : comparison_.overlaps) {
      if (is_plain(overlap.item)) add_overlap(overlap, is_merged);
    }
    for (const auto& [path, merge] : plan_.merges) add_merge(path, merge);
    if (!comparison_.overlaps.empty() || !plan_.merges.empty()) add_missing_directories();
    for (const ApplyPlan::Write& write : plan_.writes) refuse_if_in_use(write);
    std::ranges::stable_sort(plan_.conflicts, {}, &Conflict::path);
    return std::move(plan_);
  }

 private:
  // Returns whether plan_.merges now settles the overlaps.
  bool merge() {
    if (merging_ == Merging::kNever) return false;
    if (can_finish(baseline_.merges())) {
      plan_.merges = baseline_.merges();
      return true;
    }
    if (comparison_.overlaps.empty()) return true;
    try {
      FileMerge merge = merge_files(changes_, comparison_);
      plan_.merges = std::move(merge.paths);
      std::ranges::move(merge.conflicts, std::back_inserter(plan_.conflicts));
      return true;
    } catch (const Error& error) {
      changes_.context().warn(error.at("the files cannot be merged"));
      return false;
    }
  }

  // The host has some of an unfinished merge, so the same merge could not be made again.
  bool can_finish(const store::Merges& merges) const {
    const auto is_as_left = [&](const auto& entry) {
      const auto& [path, merge] = entry;
      const auto item = chosen_.find(path);
      if (merge.from && (item == chosen_.end() || item->second->change.wanted != merge.from))
        return false;
      if (!merge.write) return true;
      const store::Change place = changes_.change_at(path);
      HostEntry host(changes_.host_view(place), place.path);
      return host.has(merge.write->after) || host.has(merge.write->before);
    };
    const auto is_settled = [&](const Comparison::Overlap& overlap) {
      const auto merge = merges.find(changes_.host_path_of(overlap.item->change));
      return overlap.is_of_directory() || overlap.reason.empty() ||
             (merge != merges.end() && merge->second.from);
    };
    return !merges.empty() && std::ranges::all_of(merges, is_as_left) &&
           std::ranges::all_of(comparison_.overlaps, is_settled);
  }

  // A deleted directory stays if it has gained files. One that was made only for its files is made
  // again only if they still go there.
  void add_overlap(const Comparison::Overlap& overlap, bool is_merged) {
    const store::Change& change = overlap.item->change;
    if (!is_merged && !overlap.reason.empty()) {
      plan_.conflicts.push_back({overlap.item->path, overlap.reason});
    } else if (overlap.reason.empty() || (change.wanted.exists() && change.is_implied)) {
      plan_.done.push_back(overlap.item);
    } else {
      plan_.writes.push_back({overlap.item, overlap.present});
    }
  }

  void add_merge(const std::string& host_path, const store::Merge& merge) {
    store::Change change = changes_.change_at(host_path);
    const std::string path = changes_.path_of(change);
    if (!merge.conflict.empty())
      (merging_ == Merging::kMarkers ? plan_.marked : plan_.conflicts)
          .push_back({path, merge.conflict, true});
    if (merge.from && !merge.is_taken) plan_.leaves_changes = true;
    if (merging_ == Merging::kNever && merge.write && merge.write->after.exists() &&
        !merge.write->is_from_source)
      return plan_.conflicts.push_back(
          {path, format("changed {} {}", changes_.wording().place, changes_.wording().since)});
    if (!merge.write || (!merge.conflict.empty() && merging_ != Merging::kMarkers)) return;
    HostEntry host(changes_.host_view(change), change.path);
    if (host.has(merge.write->after)) return;
    if (!host.has(merge.write->before))
      return plan_.conflicts.push_back({path, "the host has something else in the merge's place"});
    change.found = {merge.write->before.type, merge.write->before.mode};
    change.wanted = merge.write->after;
    change.size = merge.write->bytes.size();
    if (merge.write->is_from_source)
      change.size = changes_.view(change).find(change.path).value().status.st_size;
    add_write_of_merge(std::move(change), host.status(), *merge.write);
  }

  void add_write_of_merge(store::Change change, const std::optional<struct stat>& present,
                          const store::Merge::Write& write) {
    std::string path = changes_.path_of(change);
    plan_.items_of_merges.push_back({.change = std::move(change), .path = std::move(path)});
    plan_.writes.push_back({&plan_.items_of_merges.back(), present, &write});
  }

  // The host may have deleted a directory that a new file goes in.
  void add_missing_directories() {
    static const store::Merge::Write no_bytes;
    std::set<std::string> made;
    std::vector<store::Change> placed;
    for (const ApplyPlan::Write& write : plan_.writes) {
      const store::Change& change = write.item->change;
      if (change.wanted.is_directory()) made.insert(changes_.host_path_of(change));
      if (change.wanted.exists() && !write.present) placed.push_back(change);
    }
    for (const store::Change& change : placed) {
      store::Change above{.root = change.root, .path = parent_path(change.path)};
      for (; made.insert(changes_.host_path_of(above)).second;
           above.path = parent_path(above.path)) {
        if (const std::optional<store::Node> node = changes_.host_view(above).find(above.path)) {
          if (!node->is_directory())
            plan_.conflicts.push_back(
                {changes_.path_of(above), "is no directory " + changes_.wording().place});
          break;
        }
        const std::optional<store::Node> own = changes_.view(above).find(above.path);
        above.wanted = {store::Content::Type::kDirectory,
                        own && own->is_directory() ? own->status.st_mode & 0777 : 0755};
        add_write_of_merge(above, std::nullopt, no_bytes);
      }
    }
    std::ranges::stable_sort(
        plan_.writes, store::comes_before,
        [](const ApplyPlan::Write& write) -> const store::Change& { return write.item->change; });
  }

  // A process that has the old file open would go on writing to it, and those writes would be lost.
  void refuse_if_in_use(const ApplyPlan::Write& write) {
    if (!write.present || !S_ISREG(write.present->st_mode)) return;
    const HostEntry host(changes_.host_view(write.item->change), write.item->change.path);
    if (!host.node || !host.node->is_file()) return;
    const Fd file = host.view.open_file(*host.node);
    if (writers_of(file.get()) == Writers::kSome) {
      plan_.conflicts.push_back({write.item->path, format("a process {} has it open for writing",
                                                          changes_.wording().place)});
    } else if (is_locked(file.get())) {
      plan_.conflicts.push_back(
          {write.item->path, format("a process {} has locked it", changes_.wording().place)});
    }
  }

  const ChangeSet& changes_;
  const FileOptions& options_;
  Merging merging_;
  const store::Baseline& baseline_;
  const Comparison comparison_;
  std::map<std::string, const ChangeSet::Item*> chosen_;  // By host path.
  ApplyPlan plan_;
};

}  // namespace

void ApplyPlan::add(GitPlan of_git, Merging merging) {
  git = std::move(of_git);
  for (const Conflict& conflict : git.conflicts) {
    auto& list = conflict.can_be_marked && merging == Merging::kMarkers ? marked : conflicts;
    const auto is_same = [&](const Conflict& other) {
      return other.path == conflict.path && (conflict.can_be_marked || !other.can_be_marked);
    };
    if (std::ranges::none_of(list, is_same)) list.push_back(conflict);
  }
  if (merging == Merging::kMarkers)
    conflicts.insert(conflicts.end(), git.in_the_way.begin(), git.in_the_way.end());
  if (git.leaves_merge() && conflicts.empty() && !marked.empty())
    marked.back().cure =
        "a merge is in progress: resolve the markers and run git commit, or run git merge --abort";
  marked.insert(marked.end(), git.left_out.begin(), git.left_out.end());
  std::ranges::stable_sort(conflicts, {}, &Conflict::path);
}

ApplyPlan plan_files(const ChangeSet& changes, const store::Baseline& baseline,
                     const FileOptions& options) {
  return ApplyPlanner(changes, baseline, options).run();
}

ApplyPlan plan_apply(const Review& review, Merging merging) {
  GitPlan git = plan_git(review);
  store::Merges more = std::move(git.files);
  if (merging == Merging::kMarkers) more.insert(git.merge_state.begin(), git.merge_state.end());
  ApplyPlan plan = plan_files(
      review, review.baseline(),
      {merging, [&](const ChangeSet::Item& item) { return git.includes(item); }, std::move(more)});
  plan.add(std::move(git), merging);
  return plan;
}

}  // namespace stockade::engine
