#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/json.h"
#include "cli/commands/task_actions.h"
#include "engine/run/revocations.h"
#include "engine/tasks/tasks.h"
#include "store/files/snapshot.h"
#include "store/recorder.h"

namespace stockade::engine {
namespace {

void copy_task(const Tasks& tasks, const store::TaskRecord& source, const store::TaskRecord& copy) {
  const StillLayers still = tasks.hold_still(source);
  store::copy_layers(still.layers.get(),
                     make_directory(copy.fd(), store::kFilesDirectory, S_IRWXU).get(),
                     store::is_kept_layer);
  if (const auto snapshot = read_if_present(source.fd(), store::kHarnessSnapshot, SIZE_MAX))
    replace_file(copy.fd(), store::kHarnessSnapshot, *snapshot);
}

}  // namespace

// A checkpoint is stored as a task that never ran, so that diff, apply, cp and fork work on it.
int command::checkpoint(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::Store& store = tasks.store();
  const store::TaskRecord source = tasks.find(invocation.operands[0]);
  const store::Result original = tasks.state_of(source);
  unlock_task_files();

  store::Claim claim =
      store.claim_new_task();  // If this fails half way, the next command sweeps it.
  const store::TaskRecord copy = store.make_task(claim.id());
  copy_task(tasks, source, copy);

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
  check(syncfs(copy.fd()), "sync the checkpoint");
  store::Definition definition = source.definition();
  definition.is_disposable = false;  // Somebody asked to keep these files.
  copy.save(definition);
  recorder.close(store.path(), true);
  check(syncfs(copy.fd()), "sync the checkpoint");
  store.release(std::move(claim));

  print(invocation.json ? to_indented_json(recorder.result().to_value()) : copy.id() + "\n");
  return 0;
}

}  // namespace stockade::engine
