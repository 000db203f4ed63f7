#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"

namespace stockade::supervisor {

// Makes the files that match `patterns` in the directory `to` the same as in `from`, and leaves
// alone those that are the same already. It follows no link, and writes with the ids of `writer`.
void sync_matching_files(int from, int to, const std::vector<std::string>& patterns,
                         const Caller& writer);

}  // namespace stockade::supervisor
