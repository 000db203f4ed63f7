#pragma once

#include <optional>
#include <string>

#include "store/store.h"

// What the name "last" stands for. A task is as new as the start of its latest run, and a
// checkpoint never counts.
namespace stockade::store {

// The newest task that was started from `directory`, or whose workspace holds it.
std::optional<TaskRecord> newest_task_of(const Store& store, const std::string& directory);
std::optional<TaskRecord> newest_task(const Store& store);

}  // namespace stockade::store
