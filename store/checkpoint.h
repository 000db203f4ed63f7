#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/store.h"

namespace stockade::store {

// A task or a turn whose files cannot change for now: it is frozen, or has ended and is locked.
struct CheckpointSource {
  const TaskRecord& record;
  int layers;  // The directory of the task's present upper layers.
  bool is_live;
  std::vector<std::string> revoked;  // Targets that a fork of the checkpoint may not reach.
};

// Stores a copy of the source's files as a task that never ran, and returns that task's result.
// `on_copied` is called as soon as the source may change again.
Result make_checkpoint(
    const Store& store, const CheckpointSource& source,
    const std::function<void()>& on_copied = [] {});

}  // namespace stockade::store
