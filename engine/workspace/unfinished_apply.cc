#include "engine/workspace/unfinished_apply.h"

#include <unistd.h>

#include <sys/file.h>

#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

constexpr const char* kMarkers = "applying";
constexpr const char* kUnnamedMarker = "intent";  // Format 1 of the state had one marker, so named.

// Returns the command that chooses the same changes again.
std::string command_for(const std::string& task_id, const Selection& selection,
                        bool with_markers = false, const std::string& branch = {}) {
  std::string command = with_markers ? "stockade apply --markers" : "stockade apply";
  if (!branch.empty()) command += " --branch " + shell_quoted(branch);
  if (selection.with_ignored) command += " --ignored";
  if (selection.with_protected) command += " --protected";
  command += " " + task_id;
  for (const std::string& path : selection.paths) command += " " + shell_quoted(path);
  return command;
}

void report_marker(const Context& context, int directory, const std::string& name) {
  const store::Store store = context.store();
  const FileAccess& access = store.access();
  const Value marker = parse_byte_json(access.read_file(directory, name, SIZE_MAX));
  const std::string id = name == kUnnamedMarker ? marker["task"].text() : name;
  const std::optional<store::TaskRecord> record = store.open_task(id);
  if (!record || !record->is_whole()) return access.remove_tree(directory, name);
  // An apply that is still running holds a lock on its task.
  const Fd held = access.open_at(record->fd(), ".", O_RDONLY);
  if (!lock(held.get(), LOCK_EX | LOCK_NB) || !access.status_at(directory, name)) return;
  lock(held.get(), LOCK_UN);
  context.notify(
      {format("an apply of task {} was cut short, and {} may have only some of its changes", id,
              record->definition().workspace_source),
       format("finish it with {}, or take it back with stockade undo {}",
              marker["command"].is_null() ? command_for(id, {}) : marker["command"].text(), id)});
}

}  // namespace

ApplyMarker::ApplyMarker(const store::Store& store, std::string task_id)
    : access_(store.access()), directory_(store.directory(kMarkers)), task_id_(std::move(task_id)) {
  if (access_.status_at(directory_.get(), task_id_)) {
    earlier_ = task_id_;
  } else if (const auto text = access_.read_if_present(directory_.get(), kUnnamedMarker, SIZE_MAX);
             text && parse_byte_json(*text)["task"].text() == task_id_) {
    earlier_ = kUnnamedMarker;
  }
}

void ApplyMarker::set(const Review& review, bool with_markers, const std::string& branch) const {
  access_.replace_file_durably(
      directory_.get(), task_id_,
      to_byte_json(
          Object{{"task", task_id_},
                 {"command", command_for(task_id_, review.selection(), with_markers, branch)}}));
}

void ApplyMarker::clear() const {
  const std::string& name = was_set() ? earlier_ : task_id_;
  if (access_.status_at(directory_.get(), name)) access_.remove_tree(directory_.get(), name);
}

void report_unfinished_applies(const Context& context) {
  const Fd directory = context.broker->open_if_present(
      AT_FDCWD, join_path(context.home.state, kMarkers), O_PATH | O_DIRECTORY);
  if (!directory) return;
  for (const std::string& name : context.broker->list_directory(directory.get())) {
    try {
      if (!name.starts_with('.')) report_marker(context, directory.get(), name);
    } catch (const Error& error) {
      if (error.code() != ENOENT)
        context.warn(error.at("warning: the unfinished apply of task " + name));
    }
  }
}

}  // namespace stockade::engine
