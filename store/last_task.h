#pragma once

#include <functional>
#include <optional>
#include <string>

#include "store/store.h"

// What the name "last" stands for. A task is as new as the start of its latest run, and a
// checkpoint never counts.
namespace stockade::store {

// Receives a warning about each damaged task that the search passes over.
using WarnOfTask = std::function<void(const Error&)>;

// The newest task that was started from `directory`, or whose workspace holds it.
std::optional<TaskRecord> newest_task_of(const Store& store, const std::string& directory,
                                         const WarnOfTask& warn = {});
std::optional<TaskRecord> newest_task(const Store& store, const WarnOfTask& warn = {});

}  // namespace stockade::store
