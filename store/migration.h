#pragma once

#include "base/hidden_paths.h"
#include "store/task_record.h"

// Brings a task of format 1 to the present format. Such a task's workspace lay on the live host, so
// it has no base and no stacks. The change list and the journals are never changed.
namespace stockade::store {

// Returns whether migrate() must be called before the task's files are used.
bool awaits_migration(const TaskRecord& record);

// Gives an ended task the host's present files as its base. A path that both the task and the host
// have changed becomes a conflict. `hidden` are host paths to leave out, beside those that the task
// had hidden. Call it with the rights of the state directory's owner, and keep the task from being
// resumed or removed. After a kill or a failure, call it again.
//
// If the workspace has gone, or work is still inside a --disk image, the task's files can be read
// afterwards, but the task still awaits migration.
void migrate(const TaskRecord& record, const HiddenPaths& hidden);

}  // namespace stockade::store
