#include "engine/workspace/transaction.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "engine/workspace/unfinished_apply.h"
#include "engine/workspace/unlisted_changes.h"
#include "engine/workspace/workspace_writer.h"
#include "store/files/baseline.h"

namespace stockade::engine {
namespace {

// Blocks the signals that would end the process. They are delivered when this object is destroyed.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigemptyset(&deferred_);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&deferred_, signal);
    }
    check(sigprocmask(SIG_BLOCK, &deferred_, &before_), "mask signals");
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  bool has_arrived() const {
    sigset_t pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &deferred_);
    return sigisemptyset(&pending) == 0;
  }

 private:
  sigset_t deferred_{};
  sigset_t before_{};
};

// The lock is on the workspace itself. So applies to other workspaces carry on, and an apply from
// another state directory waits too.
Fd lock_workspace(const store::Store& store, const store::Definition& definition) {
  if (definition.roots.empty()) return {};
  const AsCaller as_caller(definition.caller);
  Fd workspace = store.access().open_real_directory(definition.workspace_source, O_RDONLY);
  store.lock_exclusively(workspace.get(), "another apply to " + definition.workspace_source);
  return workspace;
}

// One apply: it keeps the marker and the baseline in step with what a WorkspaceWriter does.
class Transaction {
 public:
  Transaction(const Review& review, const ApplyPlan& plan, const store::TaskRecord& record,
              AccessCopier& copier)
      : review_(review),
        plan_(plan),
        context_(review.context()),
        store_(context_.store()),
        record_(record),
        marker_(store_, record.id()),
        baseline_(review.layers(), *context_.broker),
        writer_(review, plan, record.id(), copier, [this] {
          if (signals_.has_arrived()) throw Error("the apply was interrupted", "run it again");
        }) {}

  std::vector<Conflict> run() {
    try {
      if (!writer_.steps().empty()) write();
    } catch (const ChangedDuringApply& changed) {
      undo();
      return {{changed.path, "changed on the host during the apply"}};
    } catch (...) {
      const Error cause = current_error();
      undo();
      if (signals_.has_arrived())
        context_.notify({"the apply was interrupted, and nothing was written"});
      throw cause.at("nothing was written");
    }
    try {
      finish();
    } catch (const Error& error) {
      throw unfinished(error);
    }
    if (signals_.has_arrived())
      context_.notify({"the apply had finished before it was interrupted"});
    return {};
  }

 private:
  void write() {
    if (!marker_.was_set()) marker_.set(review_, !plan_.marked.empty());
    writer_.stage();
    // Record what each path may hold if this process is killed, so that a later apply sees no
    // conflict. The path may also be absent, after `git clean`.
    store::Baseline meanwhile = baseline_;
    if (!plan_.merges.empty()) meanwhile.set_merges(plan_.merges);
    for (const WorkspaceWriter::Step& step : writer_.steps()) {
      if (step.merged) continue;  // It holds the host's work too, so it may never be replaced.
      store::Content written = step.change().wanted;
      if (written.is_directory()) written.mode |= S_IRWXU;
      note_replaceable(meanwhile, step, written);
      note_replaceable(meanwhile, step, store::Content());
    }
    meanwhile.save(review_.layers());
    has_begun_ = true;
    check(syncfs(review_.layers()), "sync the task's files");
    writer_.commit();
  }

  void note_replaceable(store::Baseline& baseline, const WorkspaceWriter::Step& step,
                        const store::Content& content) const {
    baseline.note_replaceable(review_.host_path_of(step.change()), content);
  }

  void undo() {
    try {
      writer_.undo();
      if (marker_.was_set()) return;
      writer_.remove_staging();
      marker_.clear();
      if (has_begun_) baseline_.save(review_.layers());
    } catch (const Error& error) {
      throw unfinished(error.at("it could not be undone"));
    }
  }

  // Records the written paths, with those that an earlier apply wrote before it was cut short. A
  // change that the host had already counts as applied too, but is not journalled.
  void finish() {
    writer_.finish();
    const bool is_settled = !marker_.was_set() || !leaves_part_of_earlier_apply();
    if (is_settled) writer_.remove_staging();
    Value paths = Value::Array{};
    bool has_news = false;
    const auto note = [&](const store::Change& change, bool is_written) {
      const std::string path = review_.host_path_of(change);
      const store::Baseline::Entry* known = baseline_.find(path);
      if (is_written || (known && !known->replaceable.empty())) paths.push(path);
      if (!known || known->is_conflict || known->applied != change.wanted) has_news = true;
      baseline_.note_applied(path, change.wanted);
    };
    for (const WorkspaceWriter::Step& step : writer_.steps()) {
      if (!step.merged) note(step.change(), true);
    }
    for (const Review::Item* item : plan_.done) note(item->change, false);
    for (const auto& [path, merge] : plan_.merges) {
      if (merge.write) paths.push(path);
      if (merge.is_taken) baseline_.note_merged(path, merge);
      has_news = true;
    }
    if (!baseline_.merges().empty() && (is_settled || !plan_.merges.empty())) {
      baseline_.set_merges({});
      has_news = true;
    }
    if (!paths.items().empty()) context_.broker->record_apply(store_, record_, paths);
    if (!paths.items().empty() || has_news) baseline_.save(review_.layers());
    tell_task_of_checkpoints();
    if (review_.leaves_nothing() && !plan_.leaves_changes &&
        (!paths.items().empty() || !record_.applied_at()))
      record_.set_applied(now_nanoseconds());
    if (is_settled) marker_.clear();
  }

  // The task goes on from the checkpoint, so its next apply must know what this one wrote.
  void tell_task_of_checkpoints() const {
    const std::optional<store::TaskRecord> task = task_of_checkpoints(context_, record_);
    if (!task) return;
    store::Baseline applied(task->fd(), *context_.broker);
    const auto note = [&](const store::Change& change) {
      const std::string path = review_.host_path_of(change);
      if (task->id() == record_.id()) return applied.forget(path);
      applied.note_applied(path, change.wanted);
    };
    for (const WorkspaceWriter::Step& step : writer_.steps()) {
      if (!step.merged) note(step.change());
    }
    for (const auto& [path, merge] : plan_.merges) {
      if (merge.is_taken && task->id() == record_.id()) applied.forget(path);
      if (merge.is_taken && task->id() != record_.id()) applied.note_merged(path, merge);
    }
    for (const Review::Item* item : plan_.done) {
      if (task->id() == record_.id() || applied.find(review_.host_path_of(item->change)))
        note(item->change);
    }
    applied.save(task->fd());
  }

  bool leaves_part_of_earlier_apply() const {
    return std::ranges::any_of(review_.items(), [&](const Review::Item& item) {
      const std::string path = review_.host_path_of(item.change);
      const store::Baseline::Entry* known = baseline_.find(path);
      return !item.is_chosen && !item.change.is_implied &&
             ((known && !known->replaceable.empty()) || baseline_.merges().contains(path) ||
              writer_.has_leftover(item));
    });
  }

  Error unfinished(const Error& error) const {
    Error placed = error.at(format("the apply of task {} is unfinished", record_.id()))
                       .with_cure("mend that, and apply again");
    if (signals_.has_arrived()) context_.warn(placed);
    return placed;
  }

  const Review& review_;
  const ApplyPlan& plan_;
  const Context& context_;
  const store::Store store_;
  const store::TaskRecord& record_;
  const DeferredSignals signals_;
  const ApplyMarker marker_;
  store::Baseline baseline_;
  WorkspaceWriter writer_;
  bool has_begun_ = false;
};

}  // namespace

ApplyPlan apply_to_host(const Review& review, Merging merging, const store::TaskRecord& record,
                        AccessCopier& copier) {
  const Fd held = lock_workspace(review.context().store(), review.definition());
  ApplyPlan plan = plan_apply(review, merging);
  if (plan.conflicts.empty()) plan.conflicts = Transaction(review, plan, record, copier).run();
  return plan;
}

}  // namespace stockade::engine
