#include "engine/workspace/transaction.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/path.h"
#include "engine/workspace/plan_writer.h"
#include "engine/workspace/replaced_content.h"
#include "engine/workspace/unfinished_apply.h"

namespace stockade::engine {
namespace {

// One apply: it keeps the marker, the history and the baselines in step with what a PlanWriter
// does.
class Transaction {
 public:
  Transaction(const Review& review, const ApplyPlan& plan, const store::TaskRecord& record,
              AccessCopier& copier, const std::string& branch)
      : review_(review),
        plan_(plan),
        context_(review.context()),
        store_(context_.store()),
        record_(record),
        task_(store_.open_task(review.task_id()).value()),
        is_final_(!review.is_live() && task_.id() == record.id()),
        branch_(branch),
        copier_(copier),
        marker_(store_, record.id()),
        baseline_(review.baseline()),
        task_baseline_(review.task_baseline()),
        writer_(review, plan, "apply", record.id(), copier) {}

  std::vector<Conflict> run() {
    std::vector<Conflict> conflicts =
        writer_.write({.before_staging =
                           [&] {
                             if (!marker_.was_set())
                               marker_.set(review_, !plan_.marked.empty(), branch_);
                           },
                       .before_writing = [&] { prepare_for_kill(); },
                       .after_undoing = [&] { forget_attempt(); }});
    if (conflicts.empty()) writer_.finish([&] { finish(); });
    return conflicts;
  }

 private:
  const std::vector<WorkspaceWriter::Step>& steps() const { return writer_.files().steps(); }

  void keep_for_undo() {
    const ApplyHistory history(context_);
    ApplyHistory::Writer kept(history, task_.id(), review_.definition().workspace_source);
    KeptApply& apply = kept.apply();
    kept_ = apply.name;
    apply.source = record_.id();
    apply.continues = marker_.was_set();
    apply.run = run_of(task_);
    apply.baseline = baseline_.to_text();
    apply.task_baseline = task_baseline_.to_text();
    keep_replaced_content(review_, plan_, copier_, !is_final_, kept);
    kept.finish(review_.definition());
  }

  // Records what each path may hold if this process is killed, so that a later apply sees no
  // conflict. The path may also be absent, after `git clean`.
  void prepare_for_kill() {
    keep_for_undo();
    store::Baseline meanwhile = baseline_;
    if (!plan_.merges.empty()) meanwhile.set_merges(plan_.merges);
    for (const WorkspaceWriter::Step& step : steps()) {
      if (step.merged) continue;  // It holds the host's work too, so it may never be replaced.
      store::Content written = step.change().wanted;
      if (written.is_directory()) written.mode |= S_IRWXU;
      for (const store::Content& content : {written, store::Content()})
        meanwhile.note_replaceable(review_.host_path_of(step.change()), content);
    }
    meanwhile.save(review_.layers());
    has_begun_ = true;
    check(syncfs(review_.layers()), "sync the task's files");
    // With --disk, a live task's files are on a file system of their own.
    if (review_.is_live()) check(syncfs(record_.open(".").get()), "sync the task's record");
  }

  void forget_attempt() {
    if (kept_) ApplyHistory(context_).remove(*kept_);
    if (marker_.was_set()) return;
    writer_.files().remove_staging();
    marker_.clear();
    if (has_begun_) baseline_.save(review_.layers());
  }

  void finish() {
    const bool is_settled = !marker_.was_set() || !leaves_part_of_earlier_apply();
    if (is_settled) writer_.files().remove_staging();
    note_files();
    note_repositories();
    if (is_settled || !plan_.merges.empty()) baseline_.set_merges({});
    const bool is_whole = branch_.empty() && !plan_.git.leaves_merge() &&
                          review_.leaves_nothing() && !plan_.leaves_changes &&
                          plan_.git.left_out.empty() &&
                          plan_.git.whole.size() == review_.repositories().all().size();
    if (is_whole) task_baseline_.set_undone_work(false);
    const bool has_written = !written_.items().empty();
    if (has_written)
      Tasks(context_).record_merge(record_, review_.is_live(), {"apply", written_, branch_});
    if (has_written || baseline_.to_text() != review_.baseline().to_text())
      baseline_.save(review_.layers());
    task_baseline_.save(task_.fd());
    if (is_whole && !review_.is_live() && (has_written || !record_.applied_at()))
      record_.set_applied(now_nanoseconds());
    if (is_settled) marker_.clear();
  }

  // A task that goes on from what was applied must know of it, in the baseline of its directory. A
  // change that the host had already counts as applied, but is not journalled.
  void note(const std::string& path, const store::Merge& merge, bool is_written) {
    const store::Baseline::Entry* known = baseline_.find(path);
    is_written = is_written || (known && !known->replaceable.empty());
    if (is_written) written_.push(path);
    // The user may abort the merge, so nothing of it counts until they have committed it.
    if (plan_.git.leaves_merge()) return baseline_.forget(path);
    const auto note_in = [&](store::Baseline& baseline) {
      if (merge.is_taken) return baseline.note_merged(path, merge);
      baseline.note_applied(path, merge.from.value());
    };
    if (review_.is_live()) {
      baseline_.forget(path);
    } else {
      note_in(baseline_);
    }
    if (is_final_) {
      task_baseline_.forget(path);
    } else if (is_written || merge.is_taken || task_baseline_.find(path)) {
      note_in(task_baseline_);
    }
  }

  void note_files() {
    for (const WorkspaceWriter::Step& step : steps()) {
      if (!step.merged) note(review_.host_path_of(step.change()), {step.change().wanted}, true);
    }
    for (const Review::Item* item : plan_.done)
      note(review_.host_path_of(item->change), {item->change.wanted}, false);
    for (const auto& [path, merge] : plan_.merges) {
      if (merge.is_taken) note(path, merge, false);
      if (merge.write) written_.push(path);
    }
  }

  void note_repositories() {
    for (const RepositoryPlan& one : plan_.git.repositories) {
      const std::string& own = one.location.directories.own;
      std::set<std::string> names;
      for (const GitChange& change : one.merge.writes)
        names.insert(is_in_index(change)                        ? "index"
                     : change.key.starts_with(GitState::kStash) ? "refs/stash"
                                                                : change.key);
      for (const std::string& name : names) written_.push(join_path(own, name));
      if (plan_.git.leaves_merge()) continue;
      if (is_final_) {
        for (const auto& [key, part] : review_.task_baseline().parts_of(own))
          note_part(own, key, part);
      }
      for (const auto& [key, taken] : one.merge.taken) note_part(own, key, taken);
    }
    for (const Review::Item& item : review_.items()) {
      if (item.git_role != GitRole::kData || !plan_.git.whole.contains(item.repository) ||
          !plan_.git.left_out.empty() || plan_.git.leaves_merge())
        continue;
      (review_.is_live() ? task_baseline_ : baseline_)
          .note_carried(review_.host_path_of(item.change), item.change.wanted);
    }
  }

  void note_part(const std::string& own, const std::string& key, store::AppliedPart taken) {
    if (is_final_) {
      task_baseline_.edit_parts_of(own).erase(key);
    } else {
      task_baseline_.edit_parts_of(own)[key] = taken;
    }
    if (review_.is_live()) return;
    store::AppliedPart& part = baseline_.edit_parts_of(own)[key];
    taken.earlier = part.earlier;
    part = std::move(taken);
  }

  bool leaves_part_of_earlier_apply() const {
    return std::ranges::any_of(review_.items(), [&](const Review::Item& item) {
      if (item.git_role == GitRole::kData) return !item.is_asked_for;
      const std::string path = review_.host_path_of(item.change);
      const store::Baseline::Entry* known = baseline_.find(path);
      return !(item.is_chosen && plan_.git.includes(item)) && !item.change.is_implied &&
             ((known && !known->replaceable.empty()) || baseline_.merges().contains(path) ||
              writer_.files().has_leftover(item));
    });
  }

  const Review& review_;
  const ApplyPlan& plan_;
  const Context& context_;
  const store::Store store_;
  const store::TaskRecord& record_;
  const store::TaskRecord task_;  // `record_`, or the task that it is a checkpoint of.
  const bool is_final_;           // The task's files can change no more in this run.
  const std::string& branch_;
  AccessCopier& copier_;
  const ApplyMarker marker_;
  store::Baseline baseline_;
  store::Baseline task_baseline_;
  PlanWriter writer_;
  std::optional<store::ApplyName> kept_;
  Value written_ = Value::Array{};  // Host paths.
  bool has_begun_ = false;
};

}  // namespace

std::vector<Conflict> apply_to_host(const Review& review, const ApplyPlan& plan,
                                    const store::TaskRecord& record, AccessCopier& copier,
                                    const std::string& branch) {
  return Transaction(review, plan, record, copier, branch).run();
}

}  // namespace stockade::engine
