#include "engine/tasks/listing.h"

#include <utility>

#include "base/clock.h"
#include "base/format.h"
#include "base/os/links.h"
#include "engine/rootless_store.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {
namespace {

bool is_listed(const ListTasksRequest& request, store::Status status) {
  if (request.status) return status == *request.status;
  if (status == store::Status::kCheckpoint) return request.includes_checkpoints;
  return request.includes_ended || !store::has_ended(status);
}

}  // namespace

bool ListTasksRequest::wants_only_live() const {
  return status ? !store::has_ended(*status) : !includes_ended && !includes_checkpoints;
}

Value TaskPage::to_value() const {
  Value entries = Value::Array{};
  for (const store::Result& task : tasks) entries.push(task.to_value());
  return Object{{"tasks", std::move(entries)}, {"next", next}};
}

void TaskIndex::add_stored(const store::Store& store) {
  for (const std::string& id : store.task_ids()) {
    const auto record = times.contains(id) ? std::nullopt : store.open_task(id);
    if (!record) continue;
    if (const auto definition = store.access().status_at(record->fd(), store::kDefinitionFile))
      times[id] = utc_text(nanoseconds_of(definition->st_mtim));
  }
}

TaskPage list_tasks(const TaskIndex& index, const ListTasksRequest& request) {
  std::map<std::string, std::string, std::greater<>> ids;  // By the cursor of a page, TIME_ID.
  for (const auto& [id, time] : index.times) ids[format("{}_{}", time, id)] = id;
  TaskPage page;
  auto entry = request.after.empty() ? ids.begin() : ids.upper_bound(request.after);
  for (; entry != ids.end() && page.tasks.size() < request.limit; ++entry) {
    if (auto task = index.state_of(entry->second); task && is_listed(request, task->status))
      page.tasks.push_back(std::move(*task));
  }
  if (entry != ids.end()) page.next = std::prev(entry)->first;
  return page;
}

TaskPage list_tasks(const Context& context, const ListTasksRequest& request,
                    const std::vector<std::string>& labels) {
  std::map<std::string, store::Result> stored;
  TaskIndex index{.state_of = [&](const std::string& id) { return std::move(stored.at(id)); }};
  for (const Context& one : all_stores(context)) {
    for (store::Result& task : Tasks(one).list(request.wants_only_live(), labels)) {
      const std::string id = task.id;
      index.times[id] = task.created;
      stored[id] = std::move(task);
    }
  }
  return list_tasks(index, request);
}

Value TaskDescription::to_value() const {
  Value described = task.to_value();
  described.add("directory", directory);
  if (!launcher.empty()) described.add("launcher", launcher);
  return described;
}

TaskDescription describe_task(const Context& context, store::Result task) {
  const std::string& state = context.home.state;
  std::string directory =
      format("{}/tasks/{}", context.launcher.empty() ? real_path(state) : state, task.id);
  return {std::move(task), std::move(directory), context.launcher};
}

TaskDescription show_task(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  return describe_task(context, tasks.state_of(tasks.find(name, Intent::kRead)));
}

}  // namespace stockade::engine
