#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/retention_limits.h"
#include "store/store.h"

// Removes ended tasks, on request or to stay within the operator's retention limits.
namespace stockade::store {

// A task that has been removed.
struct Removed {
  std::string id;
  uint64_t bytes;  // What that freed, which leaves out the layers that others still hold.
  bool had_unapplied_changes;
};

// Removes the task. Returns nothing, and keeps the task, if it is live or another command is using
// it. Unless `gives_up_apply` is set, it also keeps a task whose apply was cut short. The
// base of a folder that is gone is removed with its last task.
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
  std::vector<Share> bases;  // Bases that were removed, each with its folder's path as its id.
  uint64_t bytes = 0;        // All that was freed, with what crashes had left.
  std::vector<Error> failures;

  void add(const RetentionReport& other);
  // Convert from the form that passes between processes, and back.
  static RetentionReport from(const Value& value);
  Value to_value() const;
};

// Brings the ended tasks and the projects' bases within the limits, as far as that is possible
// without losing work. It first removes the bases that no task uses, and frees the tasks' /tmp and
// /var/tmp. Then it removes the oldest tasks that have nothing to apply or are disposable. With
// `even_unapplied`, it then removes other tasks too. The size limit never removes the newest task.
RetentionReport enforce(const Store& store, const RetentionLimits& retention, bool even_unapplied);

// Like enforce(), for a supervisor whose task has just stored `added_bytes`. It does nothing unless
// ten minutes have passed, or a tenth of the size limit has been added, since the last pass. It
// asks git what is ignored only for tasks of the user `caller`. If tasks are kept past a limit, it
// leaves a notice.
void enforce_when_due(const Store& store, const RetentionLimits& retention, uint64_t added_bytes,
                      std::optional<uid_t> caller);

// Call this while the task is locked for a fork. Retention spares a checkpoint that has lately been
// forked, since more forks are likely to follow.
void note_fork_of(const TaskRecord& record);

// Each returns a line for the user, or "" if there is nothing to say.
std::string loss_notice(const std::vector<Removed>& removed);
std::string kept_notice(const std::vector<RetentionReport::Share>& kept);

// Stores a line for the next command to show, when no user is there to see it now.
void leave_notice(const std::string& state, const std::string& notice);
// Returns the stored lines, and removes them.
std::string take_notices(const std::string& state);

}  // namespace stockade::store
