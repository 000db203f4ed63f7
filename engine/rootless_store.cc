#include "engine/rootless_store.h"

#include <algorithm>
#include <array>

#include "base/os/tree.h"
#include "base/path.h"
#include "engine/images/image_store.h"
#include "engine/run/project.h"
#include "store/last_task.h"

namespace stockade::engine {
namespace {

bool finds(const std::function<void()>& find) try {
  find();
  return true;
} catch (const Error& error) {
  return error.kind() != ErrorKind::kNotFound;
}

bool is_live_name(const Context& context, const std::string& name) {
  const store::Store store = context.store();
  const std::optional<store::TaskRecord> task =
      name.empty() ? std::nullopt : store.follow(store::name_link(name));
  return task && !store::has_ended(task->result().status) && store.is_held(task->id());
}

// A task of the working directory beats any other, and then the newer wins.
std::pair<bool, std::string> rank_of_last(const Context& context) try {
  const store::Store store = context.store();
  const auto ignore = [](const Error&) {};
  std::optional<store::TaskRecord> task =
      store::newest_task_of(store, context.caller.directory, ignore);
  const bool is_own = task.has_value();
  if (!task) task = store::newest_task(store, ignore);
  return {is_own, task ? task->result().created : ""};
} catch (const Error&) {
  return {true, "~"};  // An older task must not stand in for a damaged one.
}

}  // namespace

std::optional<Context> rootless_context(const Context& context) {
  const auto has_entries = [&](const char* name) {
    const Fd directory = open_if_present(AT_FDCWD, join_path(context.home.own, name), O_PATH);
    return directory && !is_empty_directory(directory.get());
  };
  if (context.launcher.empty() ||
      std::ranges::none_of(std::array{"tasks", "volumes", "applies", Image::kConfigs}, has_entries))
    return std::nullopt;
  return Context{.caller = context.caller,
                 .home = {context.home.own, context.home.config},
                 .notify = context.notify,
                 .is_admitted = true};
}

std::vector<Context> all_stores(const Context& context) {
  std::vector<Context> all = {context};
  if (std::optional<Context> rootless = rootless_context(context))
    all.push_back(std::move(*rootless));
  return all;
}

Context store_of_task(const Context& context, const std::string& name) {
  const std::optional<Context> rootless = rootless_context(context);
  if (!rootless) return context;
  const std::string task = name.substr(0, name.find('@'));
  if (task == store::kLastLink)
    return rank_of_last(*rootless) > rank_of_last(context) ? *rootless : context;
  const auto has_task = [&](const Context& one) { return finds([&] { Tasks(one).find(task); }); };
  return (!has_task(context) && has_task(*rootless)) ||
                 (is_live_name(*rootless, task) && !is_live_name(context, task))
             ? *rootless
             : context;
}

Context store_of_image(const Context& context, const std::string& name) {
  const std::optional<Context> rootless = name.empty() ? std::nullopt : rootless_context(context);
  const auto has_image = [&](const Context& one) {
    return finds([&] { ImageStore(one).find(name); });
  };
  return rootless && !has_image(context) && has_image(*rootless) ? *rootless : context;
}

Context store_of_new_task(const Context& context, const protocol::RunRequest& request,
                          const policies::FilePolicy& files) {
  const std::optional<Context> rootless = rootless_context(context);
  if (!rootless) return context;
  if (!request.key.empty() && rootless->store().follow(store::key_link(request.key)))
    return *rootless;
  Context chosen = store_of_image(context, files.image);
  if (is_live_name(chosen.launcher.empty() ? context : *rootless, request.name))
    throw Error(format("--name: a live task is called {}", request.name),
                "choose another name, or cancel that task");
  if (!chosen.launcher.empty()) return chosen;
  for (const policies::PathGrant& volume : volumes_in_project(files, context.caller)) {
    if (context.broker->status_at(context.store().directory("volumes").get(), volume.path))
      throw Error(
          format("the image {} was stored rootless, and cannot have the launcher's volume {}",
                 files.image, volume.path),
          "import or pull the image again");
  }
  return chosen;
}

std::vector<std::pair<Context, TaskSelection>> split_by_store(const Context& context,
                                                              const TaskSelection& selection) {
  std::vector<std::pair<Context, TaskSelection>> parts;
  for (Context& one : all_stores(context)) {
    TaskSelection part{.labels = selection.labels};
    for (const std::string& name : selection.names) {
      if (store_of_task(context, name).home.state == one.home.state) part.names.push_back(name);
    }
    if (!part.names.empty() || selection.names.empty() || !part.labels.empty())
      parts.emplace_back(std::move(one), std::move(part));
  }
  return parts;
}

}  // namespace stockade::engine
