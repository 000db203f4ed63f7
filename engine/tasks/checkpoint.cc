#include "engine/tasks/checkpoint.h"

#include <sys/file.h>
#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/json.h"
#include "base/os/process.h"
#include "base/text.h"
#include "engine/run/revocations.h"
#include "engine/tasks/tasks.h"
#include "store/files/git_context.h"
#include "store/files/task_stacks.h"
#include "store/files/turns.h"
#include "store/recorder.h"

namespace stockade::engine {
namespace {

// Returns the checkpoint's definition.
store::Definition copy_task(const Tasks& tasks, const store::TaskRecord& source,
                            const store::TaskRecord& copy) {
  const LockedLayers still = tasks.lock_layers(source.present());
  store::Definition definition = source.definition();
  definition.is_disposable = false;  // Somebody asked to keep these files.
  definition.stacks = store::snapshot_stacks(source, still.layers.get(), still.is_live, copy.id());
  store::copy_loose_files(source, still.layers.get(),
                          make_directory(copy.fd(), store::kFilesDirectory, S_IRWXU).get());
  store::copy_git_context(source, copy);
  if (const auto snapshot = source.read_if_present(store::kHarnessSnapshot))
    replace_file(copy.fd(), store::kHarnessSnapshot, *snapshot);
  return definition;
}

// Returns the fields of the apply that a checkpoint's journals record, if they record one.
std::optional<Object> recorded_apply(const store::TaskRecord& checkpoint) {
  std::optional<Object> fields;
  for (const std::string& name : store::journal_files(checkpoint.fd())) {
    for_each_line(checkpoint.open(name).get(), [&](const std::string& line) {
      if (!store::is_event(line, "apply")) return;
      fields = parse_json(line, name).members();
      std::erase_if(*fields,
                    [](const auto& one) { return is_among(one.key, "seq time type prev"); });
    });
  }
  return fields;
}

void retire_checkpoint(const Context& context, const store::TaskRecord& turn,
                       const std::string& id) try {
  const Tasks tasks(context);
  const store::TaskRecord checkpoint = tasks.find(id);
  if (std::optional<Object> fields = recorded_apply(checkpoint)) {
    const store::TaskRecord task = turn.present();
    if (!store::has_ended(tasks.state_of(task).status)) {
      return context.notify({.text = format("the checkpoint {} records this apply", id),
                             .show = Notice::Show::kUnlessQuiet});
    }
    const Fd held = tasks.hold_ended(task, LOCK_EX);
    fields->push_back({"turn", turn.turn()->number});
    task.record_after_seal(store::SigningKey(context.home.state), "apply", std::move(*fields));
  }
  context.broker->remove_ended_task(tasks.store(), checkpoint, false);
} catch (const Error& error) {
  context.warn(error.at(format("warning: the checkpoint {} of {} remains", id, turn.name())));
}

}  // namespace

store::Result checkpoint_task(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  const store::Store& store = tasks.store();
  const store::TaskRecord source = tasks.find_with_turn(name);
  const store::Result original = tasks.state_of(source);
  context.broker->unlock_task_files();

  // With a claim, a sweep removes the checkpoint if this process fails half way.
  store::Claim claim = store.claim_new_task();
  const store::TaskRecord copy = store.make_task(claim.id());
  const store::Definition definition = copy_task(tasks, source, copy);

  store::Result result{.id = copy.id(),
                       .digest = original.digest,
                       .labels = original.labels,
                       .command = original.command,
                       .workspace = original.workspace,
                       .parent = source.id(),
                       .created = utc_text(now_nanoseconds())};
  store::Recorder recorder(
      copy, result,
      {{"parent", source.id()}, {"revoked", Value::list(revocations_of(store, source))}});
  result.status = store::Status::kCheckpoint;
  recorder.move_to(result);
  // Saving the definition makes the checkpoint count, so its files must be on disk first.
  for (const std::string& id : store::ids_of(definition.stacks)) copy.layer_store().sync(id);
  copy.save(definition);
  recorder.close(store.path(), true);
  store::sync_tree(copy.fd());
  store.release(std::move(claim));
  return recorder.result();
}

void apply_through_checkpoint(const Context& context, const store::TaskRecord& turn,
                              const std::function<void(const std::string& id)>& apply) {
  // Making a checkpoint enters a user namespace, and an apply must begin outside one.
  const std::string id =
      in_child([&] { return Value(checkpoint_task(context, turn.name()).id); }).text();
  try {
    apply(id);
  } catch (const Error&) {
    retire_checkpoint(context, turn, id);
    throw;
  }
  retire_checkpoint(context, turn, id);
}

}  // namespace stockade::engine
