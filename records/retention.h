#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/requests.h"
#include "records/store.h"

namespace stockade {

struct Removed {
  std::string id;
  uint64_t bytes;
  bool had_unapplied_changes;
};

// Empty if the task is live or in use.
std::optional<Removed> remove_ended_task(const Store& store, const TaskRecord& record);

// Removes ended tasks that are too old. Then, while the rest are too large, the oldest of them:
// first those with nothing to apply, and never the newest.
std::vector<Removed> enforce(const Store& store, const Retention& retention);

// The same, at most once in some minutes, or when `added_bytes` is a fair part of the limit. With
// nobody to tell of changes that it drops, it leaves a notice.
void enforce_when_due(const Store& store, const Retention& retention, uint64_t added_bytes);

std::string loss_notice(const std::vector<Removed>& removed);
void leave_notice(const std::string& state, const std::string& notice);
// Returns and forgets what was left for the next command to say.
std::string take_notices(const std::string& state);

}  // namespace stockade
