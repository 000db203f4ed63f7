#include "engine/tasks/checkpoint.h"

#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "engine/run/revocations.h"
#include "engine/tasks/tasks.h"
#include "store/files/task_stacks.h"
#include "store/recorder.h"

namespace stockade::engine {
namespace {

// Returns the checkpoint's definition.
store::Definition copy_task(const Tasks& tasks, const store::TaskRecord& source,
                            const store::TaskRecord& copy) {
  const LockedLayers still = tasks.lock_layers(source);
  store::Definition definition = source.definition();
  definition.is_disposable = false;  // Somebody asked to keep these files.
  definition.stacks = store::snapshot_stacks(source, still.layers.get(), still.is_live, copy.id());
  store::copy_loose_files(still.layers.get(), definition.stacks,
                          make_directory(copy.fd(), store::kFilesDirectory, S_IRWXU).get());
  if (const auto snapshot = source.read_if_present(store::kHarnessSnapshot))
    replace_file(copy.fd(), store::kHarnessSnapshot, *snapshot);
  return definition;
}

}  // namespace

store::Result checkpoint_task(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  const store::Store& store = tasks.store();
  const store::TaskRecord source = tasks.find(name);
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

}  // namespace stockade::engine
