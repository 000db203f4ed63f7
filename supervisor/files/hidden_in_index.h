#pragma once

#include <vector>

#include "base/os/caller.h"
#include "store/files/root.h"

namespace stockade::supervisor {

// Marks each hidden file that git tracks as unchanged, in the task's own copy of the index.
// Otherwise git would take the file for deleted, and `git commit -a` would commit that. `mounts`
// has each root's directory, which is written as `user`. Only `caller` parses an index.
void mark_hidden_files_in_indexes(const std::vector<store::CopiedRoot>& roots,
                                  const std::vector<int>& mounts, const Caller& user,
                                  const Caller& caller);

}  // namespace stockade::supervisor
