#pragma once

#include <string>
#include <vector>

#include "client/changes/conflicts.h"

namespace stockade {

// Writes changes to the host so that, cut short at any instant, it is finished or undone by the
// next command. New files are first staged on the host's own file system. An intent in the state
// directory then says "commit", and the renames that follow can be repeated safely.
class Transaction {
 public:
  // Waits for any other apply, and settles any that was cut short.
  explicit Transaction(const Store& store);

  // Returns the conflicts, if there are any; then nothing is written.
  std::vector<Conflict> apply(const Review& review, const TaskRecord& record) const;

  // For every command. It costs one lookup when there is nothing to do.
  static void settle_abandoned(const std::string& state);

 private:
  const Store& store_;
  Fd lock_;
};

}  // namespace stockade
