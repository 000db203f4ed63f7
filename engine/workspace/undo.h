#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/workspace/change_list.h"
#include "engine/workspace/conflicts.h"

namespace stockade::engine {

struct UndoRequest {
  // If set, the latest apply to this task's workspace must be the task's. Otherwise the workspace
  // is the one that holds the working directory.
  std::string task;
  bool is_dry_run = false;
  // Is given the applied task's definition before anything is read, and may throw.
  std::function<void(const store::Definition&)> vet = [](const store::Definition&) {};
};

struct UndoResult {
  std::string task;        // Whose apply it was.
  bool is_undone = false;  // False after a dry run, or if conflicts kept it from writing.
  std::vector<Conflict> conflicts;
  ChangeList changes;  // What the undo does to the host.

  Value to_value() const;
};

// Takes back a workspace's latest apply, refs included, and keeps what was edited since. On a
// conflict it writes nothing. Throws kNotFound if there is no apply to take back.
UndoResult undo_apply(const Context& context, const UndoRequest& request);

}  // namespace stockade::engine
