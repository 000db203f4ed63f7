#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/channel.h"
#include "cli/invocation.h"
#include "store/bounded_wait.h"
#include "store/retention.h"
#include "store/store.h"

namespace stockade::engine {

// A task's layers, which nothing changes while this lives: the task is frozen, or has ended and
// cannot be resumed or removed.
struct StillLayers {
  Fd layers;
  bool is_live = false;
  Fd lock;  // Or the connection that holds it frozen.
};

// The stored tasks, as a client finds and follows them.
class Tasks {
 public:
  explicit Tasks(const Context& context) : context_(context), store_(context.home.state) {}

  const store::Store& store() const { return store_; }
  // By id, unique prefix, name, or "last". Otherwise the error lists the candidates. "last" is the
  // working directory's newest task; only if the command just reads may it be another project's.
  store::TaskRecord find(const std::string& name) const;
  // Those that the operands name, and those that have every --label.
  std::vector<std::string> chosen_ids(const cli::Invocation& invocation) const;
  // Newest first, checkpoints included.
  std::vector<store::Result> list(bool only_live,
                                  const std::vector<std::string>& labels = {}) const;

  // If the task is ending, this waits for its seal. It throws if the supervisor is stopped or
  // stuck.
  store::Result state_of(const store::TaskRecord& record) const;
  store::Result await_end(const store::TaskRecord& record) const;  // For as long as the task runs.
  void await_seals() const;  // Of every task that is ending. It only warns of a failure.
  // A wait for the holder of the task's claim. `what` completes "waiting for task ID".
  store::BoundedWait wait_for(const store::TaskRecord& record, const char* what,
                              store::BoundedWait::Limits limits = {}) const;
  // Sweeps if the task's supervisor has died. Throws if the sweep fails.
  void collect_if_abandoned(const store::TaskRecord& record) const;
  // Null if no supervisor is listening.
  static std::unique_ptr<Channel> connect(const store::TaskRecord& record);
  // The same, but then it throws.
  std::unique_ptr<Channel> reach(const store::TaskRecord& record) const;

  // As remove_ended_task. A caller of the service cannot give up an unfinished apply.
  std::optional<store::Removed> remove_ended(const store::TaskRecord& record,
                                             bool gives_up_apply = false) const;

  StillLayers hold_still(const store::TaskRecord& record) const;
  // Keeps an ended task from being resumed or removed; with LOCK_EX, from being read too.
  Fd hold_ended(const store::TaskRecord& record, int lock_kind) const;

 private:
  store::TaskRecord find_last() const;
  Error not_found(const std::string& problem, const std::vector<store::Result>& candidates) const;

  const Context& context_;
  store::Store store_;
};

// Lets an ordinary user's process past the modes that a task has put on its files.
void unlock_task_files();

}  // namespace stockade::engine
