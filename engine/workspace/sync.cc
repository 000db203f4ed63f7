#include "engine/workspace/sync.h"

#include <sys/file.h>

#include <algorithm>

#include "base/os/process.h"
#include "base/path.h"
#include "engine/run/launch.h"
#include "engine/tasks/task_files.h"
#include "engine/workspace/host_snapshot.h"
#include "engine/workspace/host_work.h"
#include "engine/workspace/plan_writer.h"
#include "store/files/task_stacks.h"
#include "store/unapplied.h"

namespace stockade::engine {
namespace {

void check_can_sync(const Context& context, const store::TaskRecord& record) {
  const store::Definition definition = record.definition();
  if (definition.roots.empty() || definition.has_image_folder())
    throw Error("the task has no copy of a workspace of the host's",
                "sync only a task in copy mode");
  if (store::has_unfinished_apply(context.store(), record.id()))
    throw Error(ErrorKind::kConflict, "an apply of the task was cut short",
                "apply or undo it first");
}

// The supervisor watches the private files that there were at the start, and no others.
void refuse_private_files(const HostWork& work, const store::Definition& snapshot,
                          ApplyPlan& plan) {
  for (const ChangeSet::Item& item : work.items()) {
    const store::CopiedRoot& root =
        store::same_root_in(snapshot, work.definition().roots.at(item.change.root));
    const auto holds_item = [&](const std::string& path) {
      return relative_to(item.change.path, path).has_value();
    };
    if (item.is_chosen &&
        std::ranges::any_of(snapshot.stacks.at(root.layer).private_paths, holds_item))
      plan.conflicts.push_back({item.path, "is private, so it cannot be brought into a task", false,
                                "apply the task, and start a new one"});
  }
}

// Forgetting the applies comes first. A crash after that leaves conflicts, and no wrong merge.
void measure_from(const OpenTask& task, const store::TaskRecord& snapshot, const HostWork& work) {
  const store::TaskRecord& record = task.record;
  store::Baseline baseline;
  const store::Baseline before(task.layers);
  for (const auto& [path, entry] : before.entries()) {
    if (entry.is_conflict) baseline.note_conflict(path);
  }
  for (const std::string& path : work.kept_by_task()) baseline.note_conflict(path);
  baseline.save(task.layers);
  store::Baseline().save(record.fd());

  const Fd held = store::lock_stacks(record, LOCK_EX);
  const store::Definition now = snapshot.definition();
  store::Definition definition = record.definition();
  for (const store::CopiedRoot& root : definition.roots) {
    store::Stack& stack = definition.stacks.at(root.layer);
    stack.synced = now.stacks.at(store::same_root_in(now, root).layer).base;
    stack.applied.clear();
    record.layer_store().hold(store::ids_of(stack.synced), record.id());
  }
  record.save_durably(definition);
  store::copy_git_context(snapshot, record);
}

SyncResult merge_into(const Context& context, const OpenTask& task, const HostSnapshot& snapshot,
                      bool guards_private) {
  AccessCopier copier(task.user);
  context.broker->unlock_task_files();
  HostWork work(context, task, snapshot.record());
  ApplyPlan plan = work.plan();
  if (guards_private) refuse_private_files(work, snapshot.record().definition(), plan);
  SyncResult result{plan.conflicts, ChangeList::of_writes(plan)};
  result.changes.git = work.moved_refs();
  if (!plan.conflicts.empty()) return result;
  PlanWriter writer(work, plan, "sync", task.record.id(), copier);
  result.conflicts = writer.write({.after_undoing = [&] { writer.files().remove_staging(); }});
  if (!result.conflicts.empty()) return result;
  writer.finish([&] {
    writer.files().remove_staging();
    measure_from(task, snapshot.record(), work);
  });
  return result;
}

}  // namespace

Value SyncResult::to_value() const {
  Object members = changes.writes_to_value();
  members.insert(members.begin(),
                 {{"synced", conflicts.empty()}, {"conflicts", engine::to_value(conflicts)}});
  return members;
}

SyncResult sync_task(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(name);
  const auto has_ended = [&] {
    return Error(ErrorKind::kConflict, format("task {} has ended", record.id()),
                 "use stockade resume --sync");
  };
  if (store::has_ended(tasks.state_of(record).status)) throw has_ended();
  check_can_sync(context, record);
  const store::Definition definition = record.definition();
  const Fd held = lock_workspace(tasks.store(), definition);
  RunPlan plan = plan_idle_fork(context, record);
  plan.origin = {};
  const HostSnapshot snapshot(context, plan);

  const LockedLayers still = tasks.lock_layers(record);
  if (!still.is_live) throw has_ended();
  const LiveRoot inside =
      enter_task(*tasks.connect_or_throw(record), definition.workspace_target, true);
  std::vector<Fd> roots;
  for (const store::CopiedRoot& root : record.definition().roots)
    roots.push_back(duplicate(store::must_find(inside.view, root.target, root.target).fd()));
  SyncResult result =
      merge_into(context, {record, still.layers.get(), borrow(roots), inside.user}, snapshot, true);
  Value paths = Value::Array{};
  for (const ChangeList::Entry& change : result.changes.changes)
    paths.push(join_path(definition.workspace_target, change.path));
  if (result.conflicts.empty()) tasks.record_merge(record, true, {"sync", paths});
  return result;
}

protocol::SupervisorLink start_synced_task(const Context& context, RunPlan& plan,
                                           const protocol::Stdio& stdio) {
  if (!plan.request.key.empty())
    throw Error("--sync and --key do not go together", "leave one off");
  check_can_sync(context, context.store().open_task(plan.request.origin_id).value());
  plan.request.pauses = true;
  protocol::SupervisorLink link = start_task(context, plan, stdio);
  const protocol::reply::Paused paused = await_pause(link);
  try {
    // This process may go on to apply, which must begin outside a user namespace.
    in_child([&] {
      const HostSnapshot snapshot(context, plan);
      const store::TaskRecord record = context.store().open_task(paused.id).value();
      const OpenTask task{
          record, paused.layers.get(), paused.roots.get(), {.uid = paused.uid, .gid = paused.gid}};
      const SyncResult result = merge_into(context, task, snapshot, !plan.request.is_trial);
      if (!result.conflicts.empty()) throw conflict_error(result.conflicts);
      return Value();
    });
    protocol::send(link.channel, protocol::request::Proceed{});
  } catch (const Error& error) {
    link.channel.send_failure(error.at("--sync"));
  }
  return link;
}

}  // namespace stockade::engine
