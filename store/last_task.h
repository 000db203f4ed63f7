#pragma once

#include <functional>
#include <optional>
#include <string>

#include "store/store.h"

// Finds the task that the name "last" stands for. Tasks are ordered by the start of their latest
// run. A checkpoint never counts.
namespace stockade::store {

// Receives a warning about each damaged task that the search passes over.
using WarnOfTask = std::function<void(const Error&)>;

// Returns the newest task that was started from `directory`, or whose workspace holds `directory`.
std::optional<TaskRecord> newest_task_of(const Store& store, const std::string& directory,
                                         const WarnOfTask& warn);
// Returns the newest task of all.
std::optional<TaskRecord> newest_task(const Store& store, const WarnOfTask& warn);

}  // namespace stockade::store
