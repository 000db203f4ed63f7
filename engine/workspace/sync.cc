#include "engine/workspace/sync.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/os/process.h"
#include "base/path.h"
#include "engine/run/launch.h"
#include "engine/workspace/host_snapshot.h"
#include "engine/workspace/host_work.h"
#include "engine/workspace/plan_writer.h"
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

// A task that cannot run meanwhile, and the way to write its files.
struct StillTask {
  const store::TaskRecord& record;
  int layers;
  std::function<void(const std::vector<store::TaskWrite>& writes, int bytes)> write;
  bool guards_private_files = true;
};

void write_plan(const HostWork& work, const ApplyPlan& plan, const StillTask& task) {
  const Fd bytes = open_at(AT_FDCWD, "/var/tmp", O_RDWR | O_TMPFILE, 0600);
  std::vector<store::TaskWrite> writes;
  for (const ApplyPlan::Write& write : plan.writes) {
    const store::Change& change = write.item->change;
    const off_t start = lseek(bytes.get(), 0, SEEK_CUR);
    if (write.bytes()) {
      write_all(bytes.get(), *write.bytes());
    } else if (change.wanted.type == store::Content::Type::kLink) {
      write_all(bytes.get(), store::View::link_target(work.content_of(*write.item)));
    } else if (change.wanted.type == store::Content::Type::kFile) {
      const Fd file = work.view(change).open_file(work.content_of(*write.item));
      while (check(sendfile(bytes.get(), file.get(), nullptr, INT_MAX), "copy {}", change.path) > 0)
        continue;
    }
    writes.push_back({change.root, change.path, change.wanted,
                      static_cast<uint64_t>(lseek(bytes.get(), 0, SEEK_CUR) - start)});
  }
  task.write(writes, bytes.get());
}

// The new base has all that was applied.
void forget_applies(const Context& context, const StillTask& task, const HostWork& work) {
  store::Baseline baseline("", *context.broker);
  baseline.save(task.record.fd());
  const store::Baseline before(task.layers, *context.broker);
  for (const auto& [path, entry] : before.entries()) {
    if (entry.is_conflict) baseline.note_conflict(path);
  }
  for (const std::string& path : work.kept_by_task()) baseline.note_conflict(path);
  baseline.save(task.layers);
}

SyncResult merge_into(const Context& context, const StillTask& task, const HostSnapshot& snapshot) {
  context.broker->unlock_task_files();
  HostWork work(context, task.record, task.layers, snapshot.record());
  ApplyPlan plan = work.plan();
  if (task.guards_private_files) refuse_private_files(work, snapshot.record().definition(), plan);
  if (!plan.conflicts.empty()) return {plan.conflicts};
  SyncResult result{{}, ChangeList::of_writes(plan)};
  result.changes.git = work.moved_refs();
  const DeferredSignals signals;
  write_plan(work, plan, task);
  // A crash between these two leaves conflicts, and no wrong merge.
  forget_applies(context, task, work);
  context.broker->set_synced_base(task.record, snapshot.record());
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
  const HostSnapshot snapshot(context, record, inherited_policy(definition));

  const LockedLayers still = tasks.lock_layers(record);
  if (!still.is_live) throw has_ended();
  const auto write = std::bind_front(&Broker::write_in_task, context.broker, std::cref(record));
  SyncResult result = merge_into(context, {record, still.layers.get(), write}, snapshot);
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
  const Broker::PausedTask paused = context.broker->await_pause(link);
  try {
    // This process may go on to apply, which must begin outside a user namespace.
    in_child([&] {
      const store::TaskRecord record = context.store().open_task(paused.id).value();
      const HostSnapshot snapshot(context, record, plan.policy);
      const SyncResult result = merge_into(
          context, {record, paused.layers.get(), paused.write, !plan.request.is_trial}, snapshot);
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
