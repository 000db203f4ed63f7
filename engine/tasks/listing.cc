#include "engine/tasks/listing.h"

#include <utility>

#include "base/format.h"
#include "base/os/links.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {

std::vector<store::Result> list_tasks(const Context& context, const ListTasksRequest& request) {
  const bool only_live = !request.includes_ended && !request.only_checkpoints;
  std::vector<store::Result> tasks = Tasks(context).list(only_live, request.labels);
  std::erase_if(tasks, [&](const store::Result& task) {
    return (task.status == store::Status::kCheckpoint) != request.only_checkpoints;
  });
  return tasks;
}

Value TaskDescription::to_value() const {
  Value described = task.to_value();
  described.add("directory", directory);
  return described;
}

TaskDescription describe_task(const Context& context, store::Result task) {
  std::string directory = format("{}/tasks/{}", real_path(context.home.state), task.id);
  return {std::move(task), std::move(directory)};
}

TaskDescription show_task(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  return describe_task(context, tasks.state_of(tasks.find(name, Intent::kRead)));
}

}  // namespace stockade::engine
