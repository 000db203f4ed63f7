#pragma once

#include <sys/types.h>

#include <string>

#include "base/value.h"

namespace stockade::store {

// An apply, an undo or a sync, for a task's journal.
struct MergeEvent {
  std::string type;
  Value paths;         // What was written.
  std::string branch;  // Set if an apply only made that branch.
  int64_t turn = 0;    // Set if it was that turn which was applied.

  // Takes an event from another process, with the paths in a file of JSON. Throws if the type is
  // none of the three, or the file is no regular one.
  static MergeEvent read(const std::string& type, int paths_file, const std::string& branch);
  Object fields(uid_t caller) const;
};

}  // namespace stockade::store
