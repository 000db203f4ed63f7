#include "engine/tasks/checkpoint.h"

#include <sys/file.h>
#include <unistd.h>

#include <utility>

#include "base/json.h"
#include "base/os/process.h"
#include "base/text.h"
#include "engine/run/revocations.h"
#include "engine/tasks/tasks.h"
#include "store/files/turns.h"

namespace stockade::engine {
namespace {

std::optional<store::MergeEvent> recorded_apply(const store::TaskRecord& checkpoint) {
  std::optional<store::MergeEvent> found;
  for (const std::string& name : store::journal_files(checkpoint.fd(), checkpoint.access())) {
    for_each_line(checkpoint.open(name).get(), [&](const std::string& line) {
      if (!store::is_event(line, "apply")) return;
      const Value event = parse_json(line, name);
      found = {"apply", event["paths"], event["branch"].is_null() ? "" : event["branch"].text()};
    });
  }
  return found;
}

void retire_checkpoint(const Context& context, const store::TaskRecord& turn,
                       const std::string& id) try {
  const Tasks tasks(context);
  const store::TaskRecord checkpoint = tasks.find(id);
  if (std::optional<store::MergeEvent> event = recorded_apply(checkpoint)) {
    const store::TaskRecord task = turn.present();
    if (!store::has_ended(tasks.state_of(task).status)) {
      return context.notify({.text = format("the checkpoint {} records this apply", id),
                             .show = Notice::Show::kUnlessQuiet});
    }
    const Fd held = tasks.hold_ended(task, LOCK_EX);
    event->turn = turn.turn()->number;
    tasks.record_merge(task, false, *event);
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
  tasks.state_of(source);  // Waits for a task that is being sealed.
  context.broker->unlock_task_files();
  LockedLayers still = tasks.lock_layers(source.present());
  return context.broker->make_checkpoint(
      store, {source, still.layers.get(), still.is_live, revocations_of(store, source)},
      [&] { still = {}; });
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
