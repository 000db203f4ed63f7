#include "engine/tasks/copy.h"

#include "base/os/links.h"
#include "base/path.h"
#include "engine/tasks/task_files.h"
#include "engine/tasks/tasks.h"
#include "policies/untrusted.h"
#include "store/files/copier.h"

namespace stockade::engine {
namespace {

// Returns the directory to copy into, and the copy's name there.
std::pair<Fd, std::string> open_destination(const Caller& caller, const std::string& destination,
                                            const std::string& name) {
  const AsCaller as_caller(caller);
  std::string path = caller.expand(destination);
  refuse_planted_link(
      path, policies::untrusted_directories({.mode = policies::WorkspaceMode::kNone}, caller));
  if (open_if_present(AT_FDCWD, path, O_PATH | O_DIRECTORY)) path = join_path(path, name);
  return {open_at(AT_FDCWD, parent_path(path), O_PATH | O_DIRECTORY), base_name(path)};
}

void warn_of_special_files(const Context& context, const std::vector<std::string>& names) {
  for (const std::string& name : names)
    context.notify({format("warning: {} is a socket, pipe or device, and is left out", name)});
}

}  // namespace

void copy_from_task(const Context& context, const CopyRequest& request) {
  const Tasks tasks(context);
  context.broker->unlock_task_files();
  const store::TaskRecord record = tasks.find_with_turn(request.task);
  const std::string path = inside_path(record.definition(), request.task_path);
  const std::pair<Fd, std::string> place = open_destination(
      context.caller, request.host_path, request.task_path.ends_with("/.") ? "." : base_name(path));
  const Broker::Copy copy{path, place.first.get(), place.second, context.caller};
  visit_task_files(
      tasks, record, path,
      [&] { warn_of_special_files(context, context.broker->copy_from_live_task(record, copy)); },
      [&](const store::View& view, const std::string& within) {
        warn_of_special_files(context, store::copy_node(view, store::must_find(view, within, path),
                                                        copy.on_host, copy.name, copy.caller));
      });
}

void copy_to_task(const Context& context, const CopyRequest& request) {
  const Caller& caller = context.caller;
  const std::string source = caller.expand(request.host_path);
  const Tasks tasks(context);
  context.broker->unlock_task_files();
  const store::TaskRecord record = tasks.find(request.task);
  const std::string path = inside_path(record.definition(), request.task_path);
  const Fd on_host = [&] {
    const AsCaller as_caller(caller);
    return open_at(AT_FDCWD, source, O_PATH);
  }();
  tasks.connect_or_throw(record);
  const std::string name = request.host_path.ends_with("/.") ? "." : base_name(source);
  warn_of_special_files(
      context, context.broker->copy_to_live_task(record, {path, on_host.get(), name, caller}));
}

}  // namespace stockade::engine
