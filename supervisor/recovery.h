#pragma once

#include <string>
#include <vector>

#include "store/task_record.h"

namespace stockade::supervisor {

// Cleans up after each task whose supervisor died, marks it lost, and seals its journal as
// incomplete. Returns what could not be done.
std::vector<std::string> recover_abandoned_tasks(const std::string& state);

// Calls store::migrate, if the task awaits that. Keep the task from being resumed or removed.
void migrate_held_task(const store::TaskRecord& record);
// Does the same in a new supervisor. It leaves a live task alone.
void migrate_stored_task(const std::string& state, const std::string& id);

}  // namespace stockade::supervisor
