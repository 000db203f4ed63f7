#pragma once

#include <vector>

#include "engine/workspace/access.h"
#include "engine/workspace/conflicts.h"

namespace stockade::engine {

// Writes a review's chosen changes to the host, whole or not at all. An error, Ctrl-C or an edit on
// the host meanwhile undoes what was written. An apply that is killed can be run again: by then the
// task has all the bytes, and knows by digest what each path may hold.
//
// Returns the conflicts, if there are any; then nothing is written.
std::vector<Conflict> apply_to_host(const Review& review, 
                                    const store::TaskRecord& record, AccessCopier& copier);

}  // namespace stockade::engine
