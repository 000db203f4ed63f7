#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/invocation.h"
#include "common/channel.h"
#include "records/retention.h"
#include "records/store.h"

namespace stockade {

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

  const Store& store() const { return store_; }
  // By id, unique prefix, name, or "last". Otherwise the error lists the candidates.
  TaskRecord find(const std::string& name) const;
  // Those that the operands name, and those that have every --label.
  std::vector<std::string> chosen_ids(const Invocation& invocation) const;
  // Newest first, checkpoints included.
  std::vector<Result> list(bool only_live, const std::vector<std::string>& labels = {}) const;

  // If the task is ending, this waits for its seal.
  Result state_of(const TaskRecord& record) const;
  Result await_end(const TaskRecord& record) const;
  void await_seals() const;  // Of every task that is ending.
  // Null if no supervisor is listening.
  static std::unique_ptr<Channel> connect(const TaskRecord& record);
  // The same, but then it throws.
  std::unique_ptr<Channel> reach(const TaskRecord& record) const;

  // Empty if it is live, or in use.
  std::optional<Removed> remove_ended(const TaskRecord& record) const;

  StillLayers hold_still(const TaskRecord& record) const;
  // Keeps an ended task from being resumed or removed; with LOCK_EX, from being read too.
  Fd hold_ended(const TaskRecord& record, int lock_kind) const;

 private:
  Error not_found(const std::string& problem, const std::vector<Result>& candidates) const;

  const Context& context_;
  Store store_;
};

// Lets an ordinary user's process past the modes that a task has put on its files.
void unlock_task_files();

}  // namespace stockade
