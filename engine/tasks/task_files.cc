#include "engine/tasks/task_files.h"

#include <memory>
#include <utility>

#include "base/path.h"
#include "protocol/control.h"
#include "store/files/task_stacks.h"
#include "store/temporary_files.h"

namespace stockade::engine {
namespace {

// Returns the view that holds `path` of an ended task, and the path within it.
std::pair<store::View, std::string> stored_view(const store::TaskRecord& record, int layers,
                                                const std::string& path) {
  const store::Definition definition = record.definition();
  for (auto root = definition.roots.rbegin(); root != definition.roots.rend(); ++root) {
    if (const auto rest = path_within(path, root->target))
      return {store::view_of(record, layers, root->layer, root->hidden), *rest};
  }
  if (!definition.workspace_target.empty() && path_within(path, definition.workspace_target)) {
    throw Error("this task had no copy of its workspace",
                "the files are on the host, in " + definition.workspace_source);
  }
  const std::string& home =
      definition.image ? definition.image->account.home : definition.caller.home;
  if ((path_within(path, "/tmp") || path_within(path, "/var/tmp")) && !path_within(path, home) &&
      store::has_lost_temporary_files(record)) {
    throw Error(format("retention has emptied /tmp and /var/tmp of task {}", record.id()),
                "have tasks leave results in the workspace, or raise retention.size");
  }
  if (definition.image) return {store::whole_view_of_image(record, layers), path};
  for (const auto& [target, layer] : {std::pair{definition.caller.home, store::kHomeLayer},
                                      {"/tmp", store::kTmpLayer},
                                      {"/var/tmp", store::kVarTmpLayer}}) {
    if (const auto rest = path_within(path, target))
      return {store::own_view_of(record, layers, layer), *rest};
  }
  throw Error(format("{} is not kept after a task ends", path),
              "name a path in its workspace, its home, /tmp or /var/tmp");
}

}  // namespace

std::string inside_path(const store::Definition& definition, const std::string& path) {
  const std::optional<Image>& image = definition.image;
  const std::string& home = image ? image->account.home : definition.caller.home;
  const std::string& start =
      image && !image->directory.empty() ? image->directory : definition.workspace_target;
  std::string full = Caller{.home = home, .directory = start.empty() ? home : start}.expand(path);
  if (path_within(full, "/proc") || path_within(full, "/sys") || full == "/") {
    throw Error(format("{} holds the kernel's files", full), "name a path of the task's own");
  }
  return full;
}

void visit_task_files(
    const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
    const std::function<void()>& use_live,
    const std::function<void(const store::View&, const std::string&)>& use_stored) {
  try {
    if (!record.turn() && store::is_running(tasks.state_of(record).status)) return use_live();
  } catch (const Error& error) {
    if (error.code() != ECONNREFUSED) throw;
  }
  const LockedLayers still = tasks.lock_layers(record);
  const auto [view, rest] = stored_view(record, still.layers.get(), path);
  use_stored(view, rest);
}

store::Fetched read_task_file(const Tasks& tasks, const store::TaskRecord& record,
                              const std::string& path) {
  const Broker& broker = *tasks.context().broker;
  broker.unlock_task_files();
  store::Fetched fetched{};
  visit_task_files(
      tasks, record, path, [&] { fetched = broker.fetch_from_live_task(record, path); },
      [&](const store::View& view, const std::string& within) {
        fetched = store::fetch(view, within, path);
      });
  return fetched;
}

void write_task_file(const Tasks& tasks, const store::TaskRecord& record, const std::string& path,
                     int source) {
  tasks.connect_or_throw(record);
  tasks.context().broker->unlock_task_files();
  tasks.context().broker->put_in_live_task(record, path, source);
}

}  // namespace stockade::engine
