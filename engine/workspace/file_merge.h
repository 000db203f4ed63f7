#pragma once

#include <vector>

#include "engine/workspace/comparison.h"
#include "store/files/baseline.h"

namespace stockade::engine {

struct FileMerge {
  store::Merges paths;
  std::vector<Conflict> conflicts;  // Those that conflict markers are no answer to.
};

// Merges a comparison's overlaps three ways, from the base, the host and the task, as git would.
// It follows a file that either side renamed. It writes nothing, and throws if git cannot merge.
FileMerge merge_files(const ChangeSet& changes, const Comparison& comparison);

}  // namespace stockade::engine
