#include "engine/tasks/volumes.h"

#include <algorithm>
#include <utility>

#include "engine/rootless_store.h"
#include "engine/run/project.h"
#include "engine/tasks/tasks.h"
#include "policies/document.h"

namespace stockade::engine {
namespace {

void refuse_if_in_use(const Tasks& tasks, const std::string& name) {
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
}

}  // namespace

Value VolumeList::to_value() const {
  Value entries = Value::Array{};
  for (const auto& [name, bytes] : volumes) entries.push(Object{{"name", name}, {"bytes", bytes}});
  return Object{{"volumes", std::move(entries)}};
}

VolumeList list_volumes(const Context& context) {
  VolumeList list;
  for (const Context& one : all_stores(context)) {
    const Fd all = one.store().directory("volumes");
    const Broker& broker = *one.broker;
    broker.unlock_task_files();
    for (const std::string& name : broker.list_directory(all.get()))
      list.volumes.push_back({name, broker.tree_size(broker.descend(all.get(), name).get())});
  }
  std::ranges::stable_sort(list.volumes, {}, &VolumeList::Volume::name);
  return list;
}

// A task of either store may have a volume that was stored rootless.
void remove_volume(const Context& context, const std::string& name) {
  policies::check_name(name);
  const std::vector<Context> stores = all_stores(context);
  for (const Context& one : stores) refuse_if_in_use(Tasks(one), name);
  for (const Context& one : stores) {
    const Fd volumes = one.store().directory("volumes");
    if (one.broker->status_at(volumes.get(), name))
      return one.broker->remove_tree(volumes.get(), name);
  }
  throw Error(ErrorKind::kNotFound, format("there is no volume \"{}\"", name),
              "see stockade volumes");
}

}  // namespace stockade::engine
