#include "engine/workspace/host_snapshot.h"

#include "base/glob.h"
#include "base/json.h"
#include "base/path.h"
#include "engine/run/launch.h"

namespace stockade::engine {
namespace {

// A policy may name a provider that counts only if its key is there.
bool has_provider(const store::TaskRecord& task) {
  bool has_one = false;
  for_each_line(task.open(store::kJournalFile).get(), [&](const std::string& line) {
    if (!store::is_event(line, "policy")) return;
    const Value wiring = parse_json(line, store::kJournalFile)["wiring"];
    has_one = !wiring.is_null() && !wiring["providers"].members().empty();
  });
  return has_one;
}

// It needs no secret, and takes no port. The files that hold secrets are among those that the task
// has hidden.
RunPlan plan_snapshot(const store::TaskRecord& task, const policies::Policy& policy) {
  const store::Definition definition = task.definition();
  RunPlan plan{
      .request = {.command = {"true"}, .workspace_is_named = true, .image = definition.image},
      .hides_credentials = has_provider(task)};
  plan.policy.confinement = policy.confinement;
  plan.policy.files = policy.files;
  plan.policy.process = policy.process;
  plan.policy.process.git_author = false;
  for (const store::CopiedRoot& root : definition.roots) {
    for (const auto& [path, extent] : root.hidden) {
      if (extent == Hide::kWhole)
        plan.policy.files.hide.insert(as_pattern(join_path(root.source, path)));
    }
  }
  return plan;
}

}  // namespace

HostSnapshot::HostSnapshot(const Context& context, const store::TaskRecord& task,
                           const policies::Policy& policy)
    : snapshot_(take_snapshot(context, plan_snapshot(task, policy))),
      record_(context.store().open_task(snapshot_->id()).value()) {}

}  // namespace stockade::engine
