#pragma once

#include <vector>

#include "base/os/caller.h"
#include "store/files/root.h"

namespace stockade::supervisor {

// Where the refs that applies keep are hidden, takes them out of the task's packed-refs too.
// `mounts` has each root's directory, which is written as `user`. `layers` has the baseline.
void hide_packed_kept_refs(const std::vector<store::CopiedRoot>& roots,
                           const std::vector<int>& mounts, const Caller& user, int layers);

}  // namespace stockade::supervisor
