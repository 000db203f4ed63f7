#include "engine/tasks/volumes.h"

#include <algorithm>
#include <utility>

#include "base/os/tree.h"
#include "engine/run/project.h"
#include "engine/tasks/tasks.h"
#include "policies/document.h"

namespace stockade::engine {

Value VolumeList::to_value() const {
  Value entries = Value::Array{};
  for (const auto& [name, bytes] : volumes) entries.push(Object{{"name", name}, {"bytes", bytes}});
  return Object{{"volumes", std::move(entries)}};
}

VolumeList list_volumes(const Context& context) {
  const store::Store store = context.store();
  context.broker->unlock_task_files();
  const Fd all = store.directory("volumes");
  std::vector<std::string> names = list_directory(all.get());
  std::ranges::sort(names);
  VolumeList list;
  for (const std::string& name : names)
    list.volumes.push_back({name, tree_size(descend(all.get(), name).get())});
  return list;
}

void remove_volume(const Context& context, const std::string& name) {
  const Tasks tasks(context);
  policies::check_name(name);
  const Fd volumes = tasks.store().directory("volumes");
  if (!status_at(volumes.get(), name))
    throw Error(ErrorKind::kNotFound, format("there is no volume \"{}\"", name),
                "see stockade volumes");
  for (const store::Result& task : tasks.list(true)) {
    policies::Policy policy;
    const store::Definition definition = tasks.find(task.id).definition();
    policies::merge_document(policy, definition.policy, task.id);
    for (const policies::PathGrant& volume : volumes_in_project(policy.files, definition.caller)) {
      if (volume.path == name)
        throw Error(ErrorKind::kConflict, format("task {} is using the volume {}", task.id, name),
                    "cancel it first");
    }
  }
  remove_tree(volumes.get(), name);
}

}  // namespace stockade::engine
