#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "store/result.h"

namespace stockade::engine {

// Which tasks to list. By default, all that are live.
struct ListTasksRequest {
  bool includes_ended = false;
  bool includes_checkpoints = false;
  std::optional<store::Status> status;  // Only tasks with this status, whatever the two above say.
  std::string after;                    // The `next` of the page before.
  size_t limit = SIZE_MAX;              // At least 1.

  bool wants_only_live() const;
};

// One page of a listing.
struct TaskPage {
  std::vector<store::Result> tasks;  // Newest first.
  std::optional<std::string> next;   // Unset if no task is left to look at.

  Value to_value() const;
};

// The tasks that a listing chooses from. A state is read only if the page reaches that task.
struct TaskIndex {
  std::map<std::string, std::string> times;  // When each task was made, by id.
  // Returns nothing for a task that is to be left out.
  std::function<std::optional<store::Result>(const std::string& id)> state_of;

  // Adds the stored tasks that `times` lacks, without reading their records.
  void add_stored(const store::Store& store);
};

TaskPage list_tasks(const TaskIndex& index, const ListTasksRequest& request);
// Lists from the stored tasks that have all of `labels`, each of which is KEY or KEY=VALUE.
TaskPage list_tasks(const Context& context, const ListTasksRequest& request,
                    const std::vector<std::string>& labels = {});

// A task's state, and the directory that holds its record.
struct TaskDescription {
  store::Result task;
  std::string directory;
  std::string launcher;  // If set, only the launcher at that socket can open `directory`.

  Value to_value() const;
};

TaskDescription describe_task(const Context& context, store::Result task);
TaskDescription show_task(const Context& context, const std::string& name);

}  // namespace stockade::engine
