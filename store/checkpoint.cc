#include "store/checkpoint.h"

#include "base/clock.h"
#include "base/os/tree.h"
#include "store/files/git_context.h"
#include "store/files/task_stacks.h"
#include "store/recorder.h"

namespace stockade::store {
namespace {

// Returns the checkpoint's definition.
Definition copy_task(const CheckpointSource& source, const TaskRecord& copy) {
  const TaskRecord& task = source.record;
  Definition definition = task.definition();
  definition.is_disposable = false;  // Somebody asked to keep these files.
  definition.stacks = snapshot_stacks(task, source.layers, source.is_live, copy.id());
  copy_loose_files(task, source.layers, make_directory(copy.fd(), kFilesDirectory, S_IRWXU).get());
  copy_git_context(task, copy);
  if (const auto snapshot = task.read_if_present(kHarnessSnapshot))
    replace_file(copy.fd(), kHarnessSnapshot, *snapshot);
  return definition;
}

}  // namespace

Result make_checkpoint(const Store& store, const CheckpointSource& source,
                       const std::function<void()>& on_copied) {
  const Result original = source.record.result();
  // With a claim, a sweep removes the checkpoint if this process fails half way.
  Claim claim = store.claim_new_task();
  const TaskRecord copy = store.make_task(claim.id());
  const Definition definition = copy_task(source, copy);
  on_copied();

  Result result{.id = copy.id(),
                .digest = original.digest,
                .labels = original.labels,
                .command = original.command,
                .workspace = original.workspace,
                .parent = source.record.id(),
                .created = utc_text(now_nanoseconds())};
  Recorder recorder(copy, result,
                    {{"parent", source.record.id()}, {"revoked", Value::list(source.revoked)}});
  result.status = Status::kCheckpoint;
  recorder.move_to(result);
  // Saving the definition makes the checkpoint count, so its files must be on disk first.
  for (const std::string& id : ids_of(definition.stacks)) copy.layer_store().sync(id);
  copy.save(definition);
  recorder.close(store.path(), true);
  sync_tree(copy.fd());
  store.release(std::move(claim));
  return recorder.result();
}

}  // namespace stockade::store
