#pragma once

#include <string>
#include <vector>

#include "store/task_record.h"

// Turns what was applied from an ended task into layers, so that the task's next run, its forks and
// its checkpoints measure their changes from there. The ended task's own diff stays as it is.
namespace stockade::store {

// Sets Stack::applied of the ended task's `stacks`. The first call after an apply copies what was
// applied into a layer that the task holds, and later calls share it. The caller must keep others
// from changing the task's stacks.
void add_applied_layers(const TaskRecord& record, Stacks& stacks);

// Returns the layers that add_applied_layers() keeps for later calls.
std::vector<std::string> applied_layers_of(const TaskRecord& record);

// Call this once a resumed task's definition has those stacks. `files` has its upper layers.
void forget_applied_paths(const TaskRecord& record, int files);

}  // namespace stockade::store
