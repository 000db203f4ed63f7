#include "engine/workspace/undo.h"

#include <algorithm>

#include "base/os/links.h"
#include "base/path.h"
#include "engine/rootless_store.h"
#include "engine/workspace/plan_writer.h"
#include "engine/workspace/reversal.h"
#include "engine/workspace/unfinished_apply.h"
#include "engine/workspace/unlisted_changes.h"

namespace stockade::engine {
namespace {

Error nothing_to_undo(const std::string& subject) {
  return {ErrorKind::kNotFound, format("there is no apply {} to undo", subject),
          "an apply can be undone once, within retention.age"};
}

// Returns the newest apply of the task, or to a workspace that holds the working directory.
store::ApplyName find_apply(const Context& context, const ApplyHistory& history, std::string task) {
  const std::vector<store::ApplyName> all = history.list();
  std::set<std::string> workspaces;
  for (std::string path = real_path(context.caller.directory);
       workspaces.insert(store::ApplyName::key_of(path)).second;)
    path = parent_path(path);
  if (!task.empty() && std::ranges::count(all, task, &store::ApplyName::task) == 0) {
    const store::TaskRecord record = Tasks(context).find_with_turn(task);
    const std::optional<store::TaskRecord> origin = task_of_checkpoints(context, record);
    task = origin ? origin->id() : record.id();
  }
  const auto found = std::ranges::find_if(all, [&](const store::ApplyName& name) {
    return task.empty() ? workspaces.contains(name.workspace) : name.task == task;
  });
  if (found == all.end())
    throw nothing_to_undo(task.empty() ? "in this workspace" : "of task " + task);
  return *found;
}

// An apply may be of a task that was stored rootless, and that may have gone since.
Context store_with_latest_apply(const Context& context, const std::string& task) {
  const std::optional<Context> rootless = rootless_context(context);
  const auto time_in = [&](const Context& one) -> int64_t {
    try {
      return find_apply(one, ApplyHistory(one), task).time;
    } catch (const Error&) {
      return 0;
    }
  };
  return rootless && time_in(*rootless) > time_in(context) ? *rootless : context;
}

// Returns the latest apply, and those before it that were cut short and that it went on with.
std::vector<KeptApply> read_attempts(const ApplyHistory& history, const store::ApplyName& wanted,
                                     const std::string& workspace) {
  const std::vector<store::ApplyName> names = history.list(workspace);
  if (std::ranges::count(names, wanted) == 0) throw nothing_to_undo("of task " + wanted.task);
  if (names.front().task != wanted.task) {
    throw Error(ErrorKind::kConflict,
                format("task {} was applied after task {}", names.front().task, wanted.task),
                "undo that one first");
  }
  std::vector<KeptApply> attempts;
  for (const store::ApplyName& name : names) {
    if (name.task != wanted.task || (!attempts.empty() && !attempts.back().continues)) break;
    attempts.push_back(history.read(name));
  }
  return attempts;
}

std::optional<store::TaskRecord> open_whole_task(const Context& context, const std::string& id) {
  std::optional<store::TaskRecord> record = context.store().open_task(id);
  if (record && !record->is_whole()) record.reset();
  return record;
}

// What was applied is the task or a checkpoint of it. A worker of the service may have written the
// record, so it is not believed if it names another task.
bool is_of_task(const Context& context, const std::string& source, const std::string& task) {
  const std::optional<store::TaskRecord> record = open_whole_task(context, source);
  const std::optional<store::TaskRecord> origin =
      record ? task_of_checkpoints(context, *record) : std::nullopt;
  return source == task || (origin && origin->id() == task);
}

// Makes a task unapplied again. Its files stay locked meanwhile.
class TaskRewinder {
 public:
  TaskRewinder(const Context& context, store::TaskRecord task,
               const std::vector<KeptApply>& attempts)
      : context_(context),
        task_(std::move(task)),
        locked_(Tasks(context).lock_layers(task_)),
        attempts_(attempts) {}

  void rewind() const {
    const KeptApply& first = attempts_.back();
    const bool is_same_run = first.run == run_of(task_);
    task_.set_applied(std::nullopt);
    if (is_same_run) {
      store::Baseline(first.task_baseline, *context_.broker).save(task_.fd());
    } else {
      note_what_the_host_has();
    }
    const store::Baseline own(first.baseline, *context_.broker);
    if (first.source == task_.id()) {
      if (is_same_run) own.save(locked_.layers.get());
    } else if (is_of_task(context_, first.source, task_.id())) {
      const std::optional<store::TaskRecord> checkpoint = open_whole_task(context_, first.source);
      checkpoint->set_applied(std::nullopt);
      own.save(checkpoint->layers().get());
    }
  }

  void record(const Value& paths) const {
    Tasks(context_).record_merge(task_, locked_.is_live, {"undo", paths});
  }

 private:
  // The task has since taken the apply into its base. So its next apply must measure those paths
  // from what the host has again.
  void note_what_the_host_has() const {
    store::Baseline baseline(task_.fd(), *context_.broker);
    for (const KeptApply& attempt : attempts_) {
      for (const auto& [path, content] : attempt.measured_from)
        baseline.note_applied(path, content);
      for (const KeptApply::Git& git : attempt.repositories) {
        for (const auto& [key, value] : git.measured_from)
          baseline.edit_parts_of(git.location.directories.own)[key] = {
              .value = value, .from = value, .replaced = value};
      }
    }
    baseline.set_undone_work(true);
    baseline.save(task_.fd());
  }

  const Context& context_;
  const store::TaskRecord task_;
  const LockedLayers locked_;
  const std::vector<KeptApply>& attempts_;
};

}  // namespace

Value UndoResult::to_value() const {
  Object members = changes.writes_to_value();
  members.insert(
      members.begin(),
      {{"undone", is_undone}, {"task", task}, {"conflicts", engine::to_value(conflicts)}});
  return members;
}

UndoResult undo_apply(const Context& given, const UndoRequest& request) {
  const Context context = store_with_latest_apply(given, request.task);
  const ApplyHistory history(context);
  const store::ApplyName name = find_apply(context, history, request.task);
  std::optional<store::TaskRecord> task = open_whole_task(context, name.task);
  const std::optional<store::Definition> definition =
      task ? task->definition() : history.read_definition(name);
  if (!definition) throw nothing_to_undo("of task " + name.task);
  request.vet(*definition);
  AccessCopier copier(definition->caller);
  const store::Store store = context.store();
  const Fd held = lock_workspace(store, *definition);
  const std::vector<KeptApply> attempts =
      read_attempts(history, name, definition->workspace_source);
  std::optional<TaskRewinder> rewinder;
  if (task) rewinder.emplace(context, std::move(*task), attempts);
  context.broker->unlock_task_files();

  const Reversal reversal(context, *definition, attempts);
  const ApplyPlan plan = reversal.plan();
  UndoResult result{name.task, false, plan.conflicts, ChangeList::of_writes(plan)};
  if (!plan.conflicts.empty() || request.is_dry_run) return result;
  const std::string& source = attempts.front().source;
  PlanWriter writer(reversal, plan, "undo", source, copier);
  result.conflicts = writer.write({});
  if (!result.conflicts.empty()) return result;
  writer.finish([&] {
    writer.files().remove_staging();
    if (rewinder) rewinder->rewind();
    Value paths = Value::Array{};
    for (const ApplyPlan::Write& write : plan.writes)
      paths.push(reversal.host_path_of(write.item->change));
    if (rewinder) rewinder->record(paths);
    if (!attempts.back().continues && is_of_task(context, source, name.task))
      ApplyMarker(store, source).clear();
    for (const KeptApply& attempt : attempts) history.remove(attempt.name);
  });
  result.is_undone = true;
  result.conflicts = plan.marked;
  return result;
}

}  // namespace stockade::engine
