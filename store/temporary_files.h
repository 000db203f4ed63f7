#pragma once

#include <cstdint>
#include <optional>

#include "store/store.h"

// What an ended task left in its /tmp and /var/tmp, which retention frees before anything else.
namespace stockade::store {

// Returns how many bytes free_temporary_files() would take from the task. Forks may share some.
uint64_t temporary_bytes(const TaskRecord& record);

// Empties both directories, and lowers the result's `stored_bytes`. Forks and checkpoints keep
// their own view of them. Returns the bytes freed, or nothing if the task is live or in use or
// there was nothing to empty.
std::optional<uint64_t> free_temporary_files(const Store& store, const TaskRecord& record);

// Returns whether the directories have been emptied since the task's latest run began.
bool has_lost_temporary_files(const TaskRecord& record);
void forget_lost_temporary_files(const TaskRecord& record);  // Call this when a new run begins.

}  // namespace stockade::store
