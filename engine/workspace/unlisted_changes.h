#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/workspace/change_set.h"
#include "store/files/baseline.h"
#include "store/task_record.h"

// A change list compares a task with its base. These find what an apply must write besides, because
// an earlier apply has written something that the base lacks.
namespace stockade::engine {

// Returns the task in whose directory a store::Baseline says what applies of its checkpoints and
// turns wrote. That is `record` itself, or the task that it is a checkpoint of, if that is stored.
std::optional<store::TaskRecord> task_of_checkpoints(const Context& context,
                                                     const store::TaskRecord& record);

// Measures each change from what an apply of the live task or of a checkpoint wrote. Where the task
// has since undone such a write, it adds a change that undoes it on the host too.
void follow_applied_checkpoints(const ChangeSet& changes, const store::Baseline& applied,
                                std::vector<ChangeSet::Item>& items);

}  // namespace stockade::engine
