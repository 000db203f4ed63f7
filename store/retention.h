#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/retention_limits.h"
#include "store/store.h"

namespace stockade::store {

struct Removed {
  std::string id;
  uint64_t bytes;
  bool had_unapplied_changes;
};

// Empty if the task is live or in use, or, unless `gives_up_apply`, an apply of it is unfinished.
std::optional<Removed> remove_ended_task(const Store& store, const TaskRecord& record,
                                         bool gives_up_apply = false);

// What one enforcement of the retention limits did.
struct RetentionReport {
  struct Share {
    std::string id;
    uint64_t bytes;
  };
  std::vector<Removed> removed;
  std::vector<Share> freed;  // Tasks that lost only their /tmp and /var/tmp.
  std::vector<Share> kept;   // Tasks past a limit, which may hold unapplied work. Largest first.
  std::vector<Error> failures;
};

// Brings the ended tasks within the limits, as far as it can without losing work. It frees /tmp
// and /var/tmp first. Then it removes the oldest tasks that have nothing to apply or are
// disposable; with `even_unapplied`, then the others too. It never removes the newest for size.
RetentionReport enforce(const Store& store, const RetentionLimits& retention, bool even_unapplied);

// The same, for a supervisor whose task has ended: at most once in some minutes, or when
// `added_bytes` is a fair part of the limit. Git is asked only about tasks of the user `caller`, if
// there is one. A notice tells the next command of the tasks that were kept.
void enforce_when_due(const Store& store, const RetentionLimits& retention, uint64_t added_bytes,
                      std::optional<uid_t> caller);

// Each is empty if there is nothing to say.
std::string loss_notice(const std::vector<Removed>& removed);
std::string kept_notice(const std::vector<RetentionReport::Share>& kept);

void leave_notice(const std::string& state, const std::string& notice);
// Returns and forgets what was left for the next command to say.
std::string take_notices(const std::string& state);

}  // namespace stockade::store
