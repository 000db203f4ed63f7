#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "engine/context.h"
#include "engine/workspace/change_list.h"
#include "engine/workspace/conflicts.h"

// The operations that show a task's changes. A running task is frozen until they return.
namespace stockade::engine {

struct DiffRequest {
  std::string task;
  Selection selection;
};

ChangeList list_changes(const Context& context, const DiffRequest& request);

struct PatchResult {
  // Empty if there are conflicts, since a patch against the host's newer file would undo newer
  // work.
  std::string patch;
  std::vector<Conflict> conflicts;
  std::vector<HeldGroup> held_back;

  Value to_value() const { return Object{{"patch", patch}}; }
};

// Makes a patch for `git apply`.
PatchResult make_patch(const Context& context, const DiffRequest& request);

// Gives a notice if the task worked in place or had no workspace, and so can have no changes.
void notify_if_uncopied(const Review& review);

}  // namespace stockade::engine
